"""Black-box tests of the agent: facts, tags, config and commands."""
