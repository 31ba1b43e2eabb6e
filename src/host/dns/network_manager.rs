//! NetworkManager without resolved. Its global DNS setting overrides every profile and edits none.

use super::{Wanted, note_no_split, resolv_conf, search_list};
use crate::failure::{Exit, Failure};
use crate::host::daemon::Daemon;
use crate::host::files::File;
use crate::host::{Host, joined};
use crate::root::Root;

const DROP_IN: &str = "/run/NetworkManager/conf.d/zonetag.conf";

/// Its header stays in the file after it is told `dns=none`, or is removed.
pub fn writes_dns(root: &Root, resolv_conf: &str) -> bool {
    let own_copy = root.read("/run/NetworkManager/resolv.conf");
    !root.is_live() || own_copy.is_ok_and(|copy| copy.is_some_and(|copy| copy == resolv_conf))
}

pub async fn files(
    host: &mut Host<'_>,
    current: &str,
    wanted: Wanted<'_>,
) -> Result<Vec<File>, Failure> {
    let report;
    let (given_servers, given_search): (Vec<&str>, Vec<&str>) = if host.root.is_live() {
        let query = [
            "nmcli", "--terse", "--escape", "no", "--fields", "IP4,IP6", "device", "show",
        ];
        report = host.ask(&query).await?;
        (
            listed(&report, &[".DNS["]),
            listed(&report, &[".DOMAIN[", ".SEARCHES["]),
        )
    } else {
        let values = |keyword| resolv_conf::values(current, keyword).collect();
        (values("nameserver"), values("search"))
    };
    let given_servers = given_servers.join(",");
    // The global setting takes no search list without servers.
    let servers = match wanted.servers {
        [] if given_servers.is_empty() => {
            return Err(Exit::Temporary
                .because("cannot set `search`: NetworkManager has no DNS server yet"));
        }
        [] => given_servers.clone(),
        servers => joined(servers, ","),
    };
    let search = search_list(wanted, given_search.into_iter()).join(",");
    let mut text =
        format!("[global-dns]\nsearches={search}\n\n[global-dns-domain-*]\nservers={servers}\n");

    let through_dnsmasq = resolv_conf::values(current, "nameserver").eq(["127.0.0.1"]);
    if through_dnsmasq && !given_servers.is_empty() {
        for domain in &host.fabric.internal_domains {
            text += &format!("\n[global-dns-domain-{domain}]\nservers={given_servers}\n");
        }
    } else {
        note_no_split(
            host,
            wanted,
            "NetworkManager without systemd-resolved or dnsmasq",
        );
    }
    Ok(vec![
        File::text(DROP_IN, &text).read_by(Daemon::NetworkManager),
    ])
}

/// The values of lines such as `IP4.DNS[1]:10.0.0.2`.
fn listed<'a>(report: &'a str, fields: &[&str]) -> Vec<&'a str> {
    let pairs = report.lines().filter_map(|line| line.split_once(':'));
    let matching = pairs.filter(|(name, _)| fields.iter().any(|field| name.contains(field)));
    matching
        .map(|(_, value)| value)
        .filter(|value| !value.starts_with('~'))
        .collect()
}
