//! Where Resource Manager is.

use crate::cloud::variable;
use crate::failure::{Exit, Failure};

const CLOUDS: [(&str, &str); 3] = [
    ("AzurePublicCloud", "https://management.azure.com"),
    (
        "AzureUSGovernmentCloud",
        "https://management.usgovcloudapi.net",
    ),
    ("AzureChinaCloud", "https://management.chinacloudapi.cn"),
];

pub fn from_variable() -> Option<(&'static str, String)> {
    variable("AZURE_ARM_ENDPOINT")
}

/// It is also the audience of that cloud's tokens.
pub fn standard(environment: &str) -> Result<String, Failure> {
    let cloud = CLOUDS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(environment));
    cloud.map(|(_, url)| (*url).to_owned()).ok_or_else(|| {
        Exit::Usage.because(format!(
            "the Azure cloud {environment:?} is not known; give its Resource Manager as --api-url"
        ))
    })
}
