//! Tells the platform from the firmware's tables, with no network.

use super::{PLATFORMS, Platform, Survey, fixed};
use crate::failure::{Exit, Failure};
use crate::root::Root;

pub struct Dmi<'a>(pub &'a Root);

impl Dmi<'_> {
    /// Empty if the field is missing, or if only root may read it.
    pub fn field(&self, name: &str) -> String {
        self.file(&format!("/sys/class/dmi/id/{name}"))
    }

    pub fn file(&self, path: &str) -> String {
        let text = self.0.read(path).ok().flatten().unwrap_or_default();
        text.trim().to_owned()
    }
}

/// `named` is from `--provider`.
pub fn named_or_claiming(root: &Root, named: Option<&str>) -> Option<&'static dyn Platform> {
    PLATFORMS.iter().copied().find(|platform| match named {
        Some(name) => platform.name().eq_ignore_ascii_case(name),
        None => platform.claims(&Dmi(root)),
    })
}

/// The platform that is to locate this machine.
pub fn detect(survey: &Survey, named: Option<&str>) -> Result<&'static dyn Platform, Failure> {
    let dmi = Dmi(&survey.run.root);
    let platform = match named_or_claiming(&survey.run.root, named) {
        Some(platform) => platform,
        None if fixed::has_clues(survey) => &fixed::Static,
        None => {
            return Err(Exit::Unlocated.because(format!(
                "no platform claims this machine (vendor {:?}, product {:?}); \
                 give --provider or --zone, or put [machine] or `subnets` in the config",
                dmi.field("sys_vendor"),
                dmi.field("product_name"),
            )));
        }
    };
    if platform.has_metadata() && survey.zone.or(survey.region).is_some() {
        return Err(Exit::Usage.because(format!(
            "--zone and --region are refused on {}, whose metadata says where a machine is; \
             to preview a zone, use `zonetag check --zone`",
            platform.name()
        )));
    }
    Ok(platform)
}
