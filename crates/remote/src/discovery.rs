//! Finding servers on the local network by multicast DNS.
//!
//! An announcement is only a hint where to knock. Anybody can forge one, so a discovered server is authenticated
//! like a listed one before it is sent anything.

use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

use mdns_sd::{Receiver, ServiceDaemon, ServiceEvent, ServiceInfo};

use crate::ClientCredentials;

const SERVICE: &str = "_blastema._tcp.local.";

/// Stops its thread when dropped.
pub(crate) struct Daemon(ServiceDaemon);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}

/// Announces a server for as long as the result lives.
pub(crate) fn announce(identity: &str, group: &str, address: SocketAddr) -> mdns_sd::Result<Daemon> {
    let daemon = Daemon(ServiceDaemon::new()?);
    let host = format!("blastema-{identity}.local.");
    let properties = [("identity", identity), ("group", group)];
    let addresses: Vec<IpAddr> = Some(address.ip()).filter(|ip| !ip.is_unspecified()).into_iter().collect();
    let service = ServiceInfo::new(SERVICE, identity, &host, &addresses[..], address.port(), &properties[..])?;
    daemon.0.register(if addresses.is_empty() { service.enable_addr_auto() } else { service })?;
    Ok(daemon)
}

/// A server that claims to belong to our group.
pub struct Sighting {
    /// As in [`crate::Link::server`].
    pub identity: String,
    pub addresses: Vec<SocketAddr>,
}

pub struct Browser {
    events: Receiver<ServiceEvent>,
    group: String,
    _daemon: Daemon,
}

impl Browser {
    pub fn start(credentials: &ClientCredentials) -> Result<Self, String> {
        let daemon = Daemon(ServiceDaemon::new().map_err(|error| error.to_string())?);
        let events = daemon.0.browse(SERVICE).map_err(|error| error.to_string())?;
        Ok(Self { events, group: credentials.group.clone(), _daemon: daemon })
    }

    /// Waits until `deadline` for an announcement. A server may be sighted more than once.
    pub fn next(&self, deadline: Instant) -> Option<Sighting> {
        while Instant::now() < deadline {
            if let ServiceEvent::ServiceResolved(service) = self.events.recv_deadline(deadline).ok()?
                && service.get_property_val_str("group") == Some(&self.group)
                && let Some(identity) = service.get_property_val_str("identity")
            {
                let address = |ip: &mdns_sd::ScopedIp| SocketAddr::new(ip.to_ip_addr(), service.port);
                let mut addresses: Vec<_> = service.addresses.iter().map(address).collect();
                // Another machine's loopback address would lead back to this one.
                addresses.retain(|address| !address.ip().is_loopback());
                addresses.sort();
                return Some(Sighting { identity: identity.to_owned(), addresses });
            }
        }
        None
    }
}
