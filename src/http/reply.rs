//! One request and its reply, read up to the size cap.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use reqwest::RequestBuilder;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde::de::DeserializeOwned;

use super::Fault;

pub(super) const MAX_BODY_MIB: usize = 4;
/// How the failure for a reply past its cap begins.
pub const OVER_THE_LIMIT: &str = "the reply is over the limit";

/// Has no `Debug`: bodies hold tokens and user data.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Sends `request`. `if_unreachable` is the advice for a service that does not answer.
pub async fn exchange(request: RequestBuilder, if_unreachable: &str) -> Result<Reply, Fault> {
    exchange_up_to(MAX_BODY_MIB, request, if_unreachable).await
}

pub(super) async fn exchange_up_to(
    most_mib: usize,
    request: RequestBuilder,
    if_unreachable: &str,
) -> Result<Reply, Fault> {
    let broken = |error| transport_fault(error, if_unreachable);
    let mut response = request.send().await.map_err(broken)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > most_mib << 20 {
            return Err(Fault::garbled(format!(
                "{OVER_THE_LIMIT} of {most_mib} MiB"
            )));
        }
        body.extend_from_slice(&chunk);
    }
    let reply = Reply {
        status: response.status().as_u16(),
        headers: std::mem::take(response.headers_mut()),
        body,
    };
    match reply.status {
        200..300 if reply.is_web_page() => Err(Fault::garbled(
            "the reply is a web page; something stands between this machine and the service",
        )),
        300..400 => Err(Fault::garbled(format!(
            "HTTP {}, and redirects are not followed",
            reply.status
        ))),
        _ => Ok(reply),
    }
}

fn transport_fault(error: reqwest::Error, if_unreachable: &str) -> Fault {
    let first: &dyn Error = &error;
    let root = std::iter::successors(Some(first), |&error| error.source()).last();
    let cause = root.unwrap_or(first).to_string();
    if error.is_timeout() {
        Fault::passing("no answer").advising(if_unreachable)
    } else if cause.contains("certificate") {
        Fault::garbled(cause).advising("check the clock, or name a private CA in SSL_CERT_FILE")
    } else if error.is_builder() {
        Fault::garbled(cause)
    } else if error.is_connect() {
        Fault::passing(cause).advising(if_unreachable)
    } else {
        Fault::passing(cause)
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn header_time(&self, name: &str) -> Option<SystemTime> {
        let time = DateTime::from_str(self.header(name)?, Format::HttpDate).ok()?;
        time.try_into().ok()
    }

    /// Zero if the reply names no time.
    pub fn retry_after(&self) -> Duration {
        let name = RETRY_AFTER.as_str();
        let seconds = self.header(name).and_then(|text| text.parse::<u32>().ok());
        (seconds.map(|seconds| Duration::from_secs(seconds.into())))
            .or_else(|| {
                self.header_time(name)?
                    .duration_since(SystemTime::now())
                    .ok()
            })
            .unwrap_or_default()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        // serde's own message can quote the body.
        serde_json::from_slice(&self.body)
            .map_err(|_| Fault::garbled("the reply is not the JSON that this service sends"))
    }

    /// The body as one value, which must have the form that `is_valid` knows.
    pub fn value(&self, is_valid: impl Fn(&str) -> bool) -> Result<String, Fault> {
        let text = str::from_utf8(&self.body).map(|text| text.trim_end_matches(['\r', '\n']));
        match text {
            Ok(text) if !text.is_empty() && is_valid(text) => Ok(text.to_owned()),
            _ => Err(Fault::garbled("the reply is not a value of this kind")),
        }
    }

    /// Goes by the body, since servers mislabel plain text and XML as HTML.
    fn is_web_page(&self) -> bool {
        let start = self.body.trim_ascii_start();
        [b"<!doctype html".as_slice(), b"<html"]
            .iter()
            .any(|tag| (start.get(..tag.len())).is_some_and(|it| it.eq_ignore_ascii_case(tag)))
    }
}
