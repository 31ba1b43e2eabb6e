//! The client for metadata services: no proxy, no redirect and no name look-up of its own.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use reqwest::{Client, Method};
use url::{Host, Url};

use super::{Fault, Patience, Reply, client_builder, exchange};
use crate::deadline::Deadline;
use crate::failure::Failure;

pub struct Metadata {
    client: Client,
    /// One service at several addresses, such as IPv4 and IPv6. Never empty.
    addresses: Vec<Url>,
    current: Cell<usize>,
    /// Once an address has answered, no other is tried.
    settled: Cell<bool>,
    deadline: Deadline,
}

impl Metadata {
    pub fn new(addresses: Vec<Url>, deadline: Deadline) -> Result<Self, Failure> {
        let mut builder = client_builder().no_proxy();
        if addresses.iter().all(|url| url.scheme() == "http") {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            client: builder.build().context("cannot set up HTTP")?,
            addresses,
            current: Cell::new(0),
            settled: Cell::new(false),
            deadline,
        })
    }

    pub fn patience(&self) -> Patience {
        Patience::for_metadata(self.deadline)
    }

    /// Where the service answered, if that is a literal address.
    pub fn address(&self) -> Option<SocketAddr> {
        let url = &self.addresses[self.current.get()];
        let ip: IpAddr = match url.host()? {
            Host::Ipv4(ip) => ip.into(),
            Host::Ipv6(ip) => ip.into(),
            Host::Domain(_) => return None,
        };
        Some(SocketAddr::new(ip, url.port_or_known_default()?))
    }

    /// One try. Statuses that pass on every cloud come back as faults; others are the caller's.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        header: Option<(&str, &str)>,
        timeout: Duration,
    ) -> Result<Reply, Fault> {
        let index = self.current.get();
        let base = self.addresses[index].as_str().trim_end_matches('/');
        let mut request = self.client.request(method, format!("{base}{path}"));
        if let Some((name, value)) = header {
            request = request.header(name, value);
        }
        let advice = format!("check that the metadata service at {base} is on and in reach");
        let reply = exchange(request.timeout(timeout), &advice).await;
        if reply.is_ok() {
            self.settled.set(true);
        } else if !self.settled.get() {
            self.current.set((index + 1) % self.addresses.len());
        }
        let reply = reply?;
        match reply.status {
            // Its rate limit is this machine's alone, so 429 needs no wide back-off.
            408 | 410 | 429 | 500.. => {
                let fault = Fault::passing(format!("HTTP {}", reply.status));
                Err(fault.not_before(reply.retry_after()))
            }
            _ => Ok(reply),
        }
    }

    /// Retries a GET until `read` accepts the reply.
    pub async fn get<T>(
        &self,
        path: &str,
        header: Option<(&str, &str)>,
        patience: Patience,
        read: impl Fn(&Reply) -> Result<T, Fault>,
    ) -> Result<T, Failure> {
        let try_once = async |timeout| read(&self.send(Method::GET, path, header, timeout).await?);
        let key = path.split_once('?').map_or(path, |(key, _)| key);
        patience.retry(&format!("metadata {key}"), try_once).await
    }
}
