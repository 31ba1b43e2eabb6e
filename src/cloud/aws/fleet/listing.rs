//! Lists instances, with what the agent would learn of each from metadata.

use std::collections::HashMap;

use aws_sdk_ec2::types::{AvailabilityZone, Instance, Placement};
use tokio::sync::OnceCell;

use super::Region;
use crate::cloud::aws::tagging::{DESCRIBE_VOLUMES, Listed, is_shared, tags_from};
use crate::cloud::aws::topology::{DESCRIBE_GROUPS, describe_zone, is_plain_zone};
use crate::failure::{Exit, Failure};
use crate::fleet::pages::{PageSize, each_item};
use crate::fleet::{Disk, Machine, RUNNING};
use crate::placement::{Fact, Facts, Reading};
use crate::report::Outcome;
use crate::tags::{Resource, Tags};

const DESCRIBE_INSTANCES: &str = "ec2:DescribeInstances";
/// An instance takes 3 to 10 kB of XML, and a volume about 1.
const INSTANCES_PER_PAGE: u16 = 350;
const VOLUMES_PER_PAGE: u16 = 500;

/// By the group's name. Unknown where a group that another account shares has the same one.
type Strategies = HashMap<String, Reading>;

impl Region<'_> {
    pub(super) async fn list_instances<'a>(
        &'a self,
        found: &mut dyn FnMut(Machine<'a>),
    ) -> Result<Outcome, Failure> {
        let mut outcome = Outcome::default();
        let (zones, disks) = tokio::join!(self.ec2.all_zones(), self.disks_by_instance());
        let (zones, mut disks) = (zones?, outcome.attempt(disks).unwrap_or_default());
        let strategies = OnceCell::new();
        let size = PageSize::new(INSTANCES_PER_PAGE);
        let fetch = async |token| {
            size.fit(async |size| self.instances(size, &token).await)
                .await
        };
        let take = async |instance: Instance| {
            let state = instance
                .state()
                .and_then(|it| it.name())
                .map_or("", |it| it.as_str());
            if matches!(state, "shutting-down" | "terminated") {
                return;
            }
            let (Some(id), Some(placement)) = (instance.instance_id(), instance.placement()) else {
                let cause = "the reply lists an instance with no id or no placement";
                return outcome.fail(Exit::Temporary.because(cause).context(DESCRIBE_INSTANCES));
            };
            let mut facts = self.facts_in(id, placement, &zones);
            if facts.get(Fact::PlacementGroup).is_some() {
                let known = strategies.get_or_init(async || {
                    outcome.attempt(self.strategies().await).unwrap_or_default()
                });
                describe_group(&mut facts, placement, known.await, state == RUNNING);
            }
            let tags = tags_from(instance.tags());
            found(Machine {
                id: id.to_owned(),
                name: tags.values.get("Name").cloned().unwrap_or_default(),
                state: state.to_owned(),
                facts,
                resource: Ok(self.resource(id, &tags)),
                tags,
                disks: disks.remove(id).unwrap_or_default(),
                chore: None,
            });
        };
        let listed = each_item(fetch, take).await;
        outcome.attempt(listed);
        Ok(outcome)
    }

    async fn instances(
        &self,
        size: u16,
        token: &Option<String>,
    ) -> Result<(Vec<Instance>, Option<String>), Failure> {
        let page = self
            .ec2
            .call(DESCRIBE_INSTANCES, self.ec2.patience(), async |client| {
                let request = client.describe_instances().max_results(size.into());
                request.set_next_token(token.clone()).send().await
            });
        let page = page.await?;
        if let Some(owner) = page.reservations().iter().find_map(|it| it.owner_id()) {
            self.account.get_or_init(|| owner.to_owned());
        }
        let reservations = page.reservations.into_iter().flatten();
        let instances = reservations.flat_map(|it| it.instances.unwrap_or_default());
        Ok((instances.collect(), page.next_token))
    }

    fn facts_in(&self, id: &str, placement: &Placement, zones: &[AvailabilityZone]) -> Facts {
        let mut facts = Facts::new("aws", id);
        facts.set(Fact::Region, self.name.as_str());
        facts.set(Fact::PlacementGroup, placement.group_name());
        facts.set_unknown(&[Fact::Zone, Fact::ZoneId]);
        let name = placement.availability_zone().unwrap_or_default();
        if !name.is_empty() {
            facts.set(Fact::Zone, name);
        }
        match zones.iter().find(|zone| zone.zone_name() == Some(name)) {
            Some(zone) => describe_zone(&mut facts, zone),
            None if is_plain_zone(&self.name, name) => {}
            None => facts.set_unknown(&[Fact::ZoneType, Fact::ParentZone]),
        }
        facts
    }

    async fn strategies(&self) -> Result<Strategies, Failure> {
        let reply = self.ec2.call(
            DESCRIBE_GROUPS,
            self.ec2.patience().optional(),
            async |client| client.describe_placement_groups().send().await,
        );
        let mut strategies = Strategies::new();
        for group in reply.await?.placement_groups.into_iter().flatten() {
            let strategy = group
                .strategy()
                .map_or(Reading::Unknown, |it| it.as_str().into());
            (strategies.entry(group.group_name.unwrap_or_default()))
                .and_modify(|twin| *twin = Reading::Unknown)
                .or_insert(strategy);
        }
        Ok(strategies)
    }

    async fn disks_by_instance(&self) -> Result<HashMap<String, Vec<Disk<'_>>>, Failure> {
        let mut disks = HashMap::<_, Vec<_>>::new();
        if !self.request.disks {
            return Ok(disks);
        }
        let size = PageSize::new(VOLUMES_PER_PAGE);
        let fetch = async |token: Option<String>| {
            let page = size.fit(async |size| {
                let page = self
                    .ec2
                    .call(DESCRIBE_VOLUMES, self.ec2.patience(), async |client| {
                        let request = client.describe_volumes().max_results(size.into());
                        request.set_next_token(token.clone()).send().await
                    });
                page.await
            });
            let page = page.await?;
            Ok((page.volumes.unwrap_or_default(), page.next_token))
        };
        each_item(fetch, async |volume| {
            let (id, tags) = (
                volume.volume_id().unwrap_or_default(),
                tags_from(volume.tags()),
            );
            for instance in volume
                .attachments()
                .iter()
                .filter_map(|it| it.instance_id())
            {
                disks.entry(instance.to_owned()).or_default().push(Disk {
                    id: id.to_owned(),
                    shared: is_shared(&volume),
                    tags: tags.clone(),
                    resource: self.resource(id, &tags),
                });
            }
        })
        .await?;
        Ok(disks)
    }

    fn resource(&self, id: &str, tags: &Tags) -> Box<dyn Resource + '_> {
        Box::new(Listed {
            ec2: &self.ec2,
            id: id.to_owned(),
            tags: tags.clone(),
        })
    }
}

fn describe_group(facts: &mut Facts, placement: &Placement, known: &Strategies, running: bool) {
    let strategy = placement.group_name().and_then(|name| known.get(name));
    facts.set(
        Fact::PlacementStrategy,
        strategy.cloned().unwrap_or(Reading::Unknown),
    );
    let partition = placement.partition_number().filter(|&number| number > 0);
    facts.set(Fact::Partition, partition);
    let may_have_one = facts
        .get(Fact::PlacementStrategy)
        .is_none_or(|it| it == "partition");
    if partition.is_none() && may_have_one && !running {
        facts.set_unknown(&[Fact::Partition]);
    }
}
