//! `zonetag-fleet check`: would the config hold on a machine launched in any of these zones?

use super::output::{Answer, Nothing};
use super::run::Subject;
use crate::config::{Zone, ZoneList, check_zones};
use crate::placement::{Fact, Facts};
use crate::tags::Wanted;

pub async fn run(subject: Subject<'_>) -> Answer {
    let list = match subject.fleet.zones().await {
        Ok(list) => list,
        Err(failure) => return Answer::new(Nothing, failure.into()),
    };
    let mut outcome = check_zones(subject.config, &list);
    for zone in &list.zones {
        let facts = facts_in(zone, &list, subject.provider);
        let wanted = Wanted::new(subject.config, subject.fleet.rules(), &facts);
        (wanted.rejected.into_iter()).for_each(|failure| outcome.fail(failure));
    }
    Answer::new(Nothing, outcome)
}

fn facts_in(zone: &Zone, list: &ZoneList, provider: &'static str) -> Facts {
    let regions = list.regions.iter().filter(|it| zone.name.starts_with(*it));
    let mut facts = Facts::new(provider, "");
    facts.set(Fact::Region, regions.max_by_key(|region| region.len()));
    facts.set(Fact::Zone, zone.name.as_str());
    facts.set(Fact::ZoneId, zone.id.as_ref());
    facts
}
