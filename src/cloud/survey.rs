//! What a platform is given to locate a machine, and which endpoints it may contact.

use std::rc::Rc;

use url::Url;

use super::{Access, Instance};
use crate::config::Config;
use crate::failure::{Exit, Failure};
use crate::http::{ApiUrl, Metadata, parse_url};
use crate::run::Run;

pub struct Survey<'a> {
    pub run: &'a Run,
    pub config: &'a Config,
    pub metadata_urls: &'a [Url],
    pub api_url: Option<&'a ApiUrl>,
    pub zone: Option<&'a str>,
    pub region: Option<&'a str>,
}

/// A variable that is set and not empty, with its name.
pub fn variable(name: &'static str) -> Option<(&'static str, String)> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty())?;
    Some((name, value))
}

fn bad_variable(name: &str, cause: &str) -> Failure {
    Exit::Usage.because(format!("{name}: {cause}"))
}

impl Survey<'_> {
    /// The flag wins over the cloud's own variable, and that over the cloud's addresses.
    pub fn metadata(
        &self,
        from_variable: Option<(&str, String)>,
        defaults: &[&str],
    ) -> Result<Rc<Metadata>, Failure> {
        let addresses = if !self.metadata_urls.is_empty() {
            self.metadata_urls.to_vec()
        } else if let Some((name, value)) = from_variable {
            vec![parse_url(&value).map_err(|cause| bad_variable(name, &cause))?]
        } else if self.run.root.is_live() {
            defaults.iter().flat_map(|url| parse_url(url)).collect()
        } else {
            return Err(Exit::Unlocated.because(format!(
                "under --root only given endpoints are contacted, and not {}; give --metadata-url",
                defaults.join(" or ")
            )));
        };
        Metadata::new(addresses, self.run.deadline).map(Rc::new)
    }

    /// Picks the API's address as `metadata` does, and has `open` connect to it.
    pub async fn open_api<I: Instance + 'static>(
        &self,
        from_variable: Option<(&str, String)>,
        default: impl Future<Output = Result<String, Failure>>,
        open: impl FnOnce(ApiUrl) -> Result<I, Failure>,
    ) -> Result<Access, Failure> {
        let url = match ApiUrl::given(self.api_url, from_variable)? {
            Some(url) => url,
            None if self.run.root.is_live() => ApiUrl::standard(&default.await?)?,
            None => {
                return Ok(Access::Skipped(format!(
                    "under --root only given endpoints are contacted, and not {}; give --api-url",
                    default.await?
                )));
            }
        };
        Ok(Access::Open(Box::new(open(url)?)))
    }
}

impl ApiUrl {
    /// From `--api-url`, else from the cloud's own variable.
    pub fn given(
        flag: Option<&Self>,
        from_variable: Option<(&str, String)>,
    ) -> Result<Option<Self>, Failure> {
        match (flag, from_variable) {
            (None, Some((name, value))) => {
                let url = value
                    .parse()
                    .map_err(|cause: String| bad_variable(name, &cause));
                url.map(Some)
            }
            (flag, _) => Ok(flag.cloned()),
        }
    }

    /// A cloud's own endpoint.
    pub fn standard(url: &str) -> Result<Self, Failure> {
        url.parse()
            .map_err(|cause| Exit::Other.because(format!("{url}: {cause}")))
    }
}
