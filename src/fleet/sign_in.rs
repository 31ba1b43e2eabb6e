//! Waits for a vendor's library to produce the operator's credentials.

use std::error::Error;

use crate::deadline::Deadline;
use crate::failure::{Exit, Failure};
use crate::http::quote;

const TRIED: &str = "cannot get credentials";

/// `advice` says how an operator signs in.
pub async fn sign_in<T, E: Error>(
    credentials: impl Future<Output = Result<T, E>>,
    advice: &str,
    deadline: Deadline,
) -> Result<T, Failure> {
    match tokio::time::timeout(deadline.for_request().left(), credentials).await {
        Ok(result) => result.map_err(|error| refusal(&error, advice)),
        Err(_) => Err(Exit::Temporary.because(format!("{TRIED}: no answer; {advice}"))),
    }
}

pub fn refusal(error: &dyn Error, advice: &str) -> Failure {
    let mut told = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !told.contains(&cause) {
            told = format!("{told}: {cause}");
        }
    }
    Exit::Denied.because(format!("{TRIED}: {}; {advice}", quote(told.trim())))
}
