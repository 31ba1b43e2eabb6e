"""Evaluates an IAM identity policy. Anything that it does not model is an error, never a pass."""

from __future__ import annotations

import re
from typing import Any

Context = dict[str, str | list[str]]  # condition keys, in lower case

STATEMENT_KEYS = {"Sid", "Effect", "Action", "Resource", "Condition"}
ESCAPES = ("*", "?", "$")


def allows(policy: dict[str, Any], action: str, resource: str, context: Context) -> bool:
    if policy["Version"] != "2012-10-17":
        raise ValueError("policy variables need version 2012-10-17")
    effects = {
        statement["Effect"]
        for statement in _listed(policy["Statement"])
        if _applies(statement, action, resource, context)
    }
    return effects == {"Allow"}


def _applies(statement: dict[str, Any], action: str, resource: str, context: Context) -> bool:
    if unknown := statement.keys() - STATEMENT_KEYS:
        raise ValueError(f"statement keys are not modelled: {unknown}")
    return (
        any(_matches(name.lower(), action.lower(), {}) for name in _listed(statement["Action"]))
        and any(_matches(pattern, resource, context) for pattern in _listed(statement["Resource"]))
        and all(
            _holds(operator, context.get(key.lower()), _listed(wanted), context)
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _holds(
    operator: str, actual: str | list[str] | None, wanted: list[Any], context: Context
) -> bool:
    if operator == "Null":
        return (not actual) == (str(wanted[0]).lower() == "true")
    form = re.fullmatch(
        r"(ForAllValues:|ForAnyValue:)?(String|Arn)(Not)?(Equals|Like)(IfExists)?", operator
    )
    if not form:
        raise ValueError(f"the operator {operator} is not modelled")
    quantifier, kind, negated, comparison, if_exists = form.groups()
    if isinstance(actual, list) and not quantifier:
        raise ValueError(f"{operator} on a key with several values needs a set operator")
    if not actual:
        return bool(if_exists or quantifier == "ForAllValues:" or (negated and not quantifier))
    wildcards = kind == "Arn" or comparison == "Like"
    results = (
        any(_matches(pattern, value, context, wildcards) for pattern in wanted) != bool(negated)
        for value in _listed(actual)
    )
    return any(results) if quantifier == "ForAnyValue:" else all(results)


def _matches(pattern: str, value: str, context: Context, wildcards: bool = True) -> bool:
    expression = ""
    for variable, character in re.findall(r"\$\{([^}]+)\}|(.)", pattern, re.DOTALL):
        if variable:
            text = variable if variable in ESCAPES else context.get(variable.lower())
            if not isinstance(text, str):
                return False
            expression += re.escape(text)
        elif wildcards and character in "*?":
            expression += ".*" if character == "*" else "."
        else:
            expression += re.escape(character)
    return re.fullmatch(expression, value, re.DOTALL) is not None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
