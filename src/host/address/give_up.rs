//! Going back to DHCP. The address stays until a lease is there.

use std::time::Duration;

use super::{Live, Taken, remove_added};
use crate::deadline::Deadline;
use crate::failure::{Exit, Failure};
use crate::host::Host;
use crate::host::network::{Link, Network};

const LEASE_PATIENCE: Duration = Duration::from_secs(15);
const LEASE_POLL: Duration = Duration::from_millis(100);

pub async fn give_up(host: &mut Host<'_>, network: &Network) -> Result<(), Failure> {
    if let Some(taken) = host.ledger.lasting.address.clone() {
        match network
            .link_named(&taken.assignment.link)
            .filter(|_| host.root.is_live())
        {
            Some(link) if taken.keeper.is_in_force(host, link).await? => {
                if !has_lease(host, link, &taken)? {
                    taken.keeper.start_dhcp(host, link, &taken).await?;
                }
                wait_for_lease(host, &taken).await?;
                taken.keeper.hand_back(host, link).await?;
                host.changed(taken.assignment.change(true, false));
                // The daemon starts the link afresh, and the other settings need it up.
                wait_for_lease(host, &taken).await?;
            }
            Some(link) if taken.assignment.on(link).is_some() => {
                wait_for_lease(host, &taken).await?
            }
            _ => {}
        }
        taken.keeper.forget(host).await?;
    }
    remove_added(host, network, None)?;
    host.ledger.boot.address = Live::default();
    host.ledger.lasting.address = None;
    host.ledger.lasting.allotment = None;
    host.save()
}

pub async fn wait_for_lease(host: &Host<'_>, taken: &Taken) -> Result<(), Failure> {
    let patience = Deadline::after(host.run.deadline.halved().left().min(LEASE_PATIENCE));
    let (name, address) = (&taken.assignment.link, taken.assignment.address);
    while host.acts() {
        let network = Network::observe(host.root)?;
        if let Some(link) = network.link_named(name)
            && has_lease(host, link, taken)?
        {
            break;
        }
        if patience.left().is_zero() {
            return Err(Exit::Temporary.because(format!(
                "{name} keeps {address} until it has a DHCP lease, and no server has given one; \
                 check the zone's DHCP server"
            )));
        }
        tokio::time::sleep(LEASE_POLL).await;
    }
    Ok(())
}

/// Any other IPv4 address counts: the link's own config may never have used DHCP.
pub fn has_lease(host: &Host, link: &Link, taken: &Taken) -> Result<bool, Failure> {
    let own = |net| {
        let mut added = host.ledger.boot.address.added.iter();
        net == taken.assignment.address || added.any(|it| it.address == net)
    };
    let other = link.addresses.iter().any(|it| match it.net {
        ipnet::IpNet::V4(net) => it.leased || !own(net),
        ipnet::IpNet::V6(_) => false,
    });
    Ok(link.ready && (other || taken.keeper.reports_lease(host.root, link)?))
}
