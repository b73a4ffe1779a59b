//! Starting workers, keeping spares warm, and finding more.

use std::collections::{HashSet, VecDeque};
use std::net::{SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, Result};
use blastema_remote::protocol::{Call, WorkerRequest};
use blastema_remote::{Browser, ClientCredentials, Link};

use crate::events::Events;
use crate::member::{Member, Progress};
use crate::{Endpoint, Options};

const SEARCH_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Pool {
    options: Options,
    pub spares: VecDeque<Member>,
    /// Already told to end. Waiting for them to do so is put off until the run is over.
    retired: Vec<Link>,
    /// Servers that have given us a worker. Discovery looks for other machines than those.
    known_servers: HashSet<String>,
    started: usize,
}

impl Pool {
    /// Starts all workers and spares at once, and gives the workers. Every one that was listed must start.
    pub fn start(options: &Options) -> Result<(Self, Vec<Member>)> {
        let (spares, known_servers) = (VecDeque::new(), HashSet::new());
        let mut pool = Self { options: options.clone(), spares, retired: vec![], known_servers, started: 0 };
        if options.discover {
            options.credentials()?;
        }
        let links: Vec<_> = thread::scope(|scope| {
            let endpoints = options.workers.iter().chain(&options.spares);
            let threads: Vec<_> = endpoints.map(|endpoint| scope.spawn(|| options.open(endpoint))).collect();
            threads.into_iter().map(|thread| thread.join().expect("opening a link does not panic")).collect()
        });
        let (mut workers, now) = (vec![], Instant::now());
        for link in links {
            if workers.len() < options.workers.len() {
                let mut worker = pool.enrol(link?, Progress::Current, now);
                worker.lineage = workers.len();
                workers.push(worker);
            } else {
                let spare = pool.enrol(link?, Progress::Stale, now);
                pool.spares.push_back(spare);
            }
        }
        Ok((pool, workers))
    }

    fn enrol(&mut self, link: Link, progress: Progress, began: Instant) -> Member {
        self.known_servers.extend(link.server().map(str::to_owned));
        self.started += 1;
        Member::new(self.started, link, progress, began)
    }

    /// Has the spares compile kernels now, so that they need not when they are called in.
    pub fn warm(&mut self, load: &[Call]) {
        for spare in &mut self.spares {
            load.iter().for_each(|call| spare.link.send(call));
            spare.link.disregard_answers();
        }
    }

    /// Reports and forgets spares that were lost while they waited.
    pub fn inspect(&mut self, events: &Events) {
        while let Some(lost) = self.spares.iter().position(|spare| spare.link.loss().is_some())
            && let Some(spare) = self.spares.remove(lost)
        {
            spare.link.loss().inspect(|loss| events.detected(format_args!("the spare {spare} {loss}")));
            self.retire(spare);
        }
    }

    /// Whether [`Self::take`] would give a spare, searching the network if need be.
    pub fn has_spare(&mut self, events: &Events) -> bool {
        self.inspect(events);
        if self.spares.is_empty() && self.options.discover {
            match self.search(events) {
                Ok(Some(spare)) => self.spares.push_back(spare),
                Ok(None) => events.note("no spare was found on the local network"),
                Err(error) => events.note(format_args!("cannot search the local network: {error}")),
            }
        }
        !self.spares.is_empty()
    }

    pub fn take(&mut self, events: &Events) -> Option<Member> {
        self.has_spare(events).then(|| self.spares.pop_front()).flatten()
    }

    pub fn give_back(&mut self, mut spare: Member) {
        (spare.progress, spare.guest) = (Progress::Stale, false);
        spare.attempts.clear();
        self.spares.push_front(spare);
    }

    pub fn retire(&mut self, member: Member) {
        member.link.close();
        self.retired.push(member.link);
    }

    fn search(&mut self, events: &Events) -> Result<Option<Member>> {
        let browser = Browser::start(self.options.credentials()?).map_err(DeviceError::Unavailable)?;
        let (mut deadline, mut tried) = (Instant::now() + SEARCH_TIME, HashSet::new());
        let last_chance = deadline + 5 * SEARCH_TIME;
        while let Some(sighting) = browser.next(deadline) {
            if self.known_servers.contains(&sighting.identity) {
                continue;
            }
            for address in sighting.addresses {
                if Instant::now() > last_chance || !tried.insert(address) {
                    continue;
                }
                match self.options.connect(&address.to_string(), &[address], self.options.request(None)) {
                    // An announcement may lie about the identity; an authenticated server does not.
                    Ok(link) if link.server().is_some_and(|server| self.known_servers.contains(server)) => {}
                    Ok(link) => {
                        let spare = self.enrol(link, Progress::Stale, Instant::now());
                        events.note(format_args!("{spare} was found on the local network"));
                        return Ok(Some(spare));
                    }
                    Err(error) => events.note(error),
                }
                deadline = last_chance.min(Instant::now() + SEARCH_TIME);
            }
        }
        Ok(None)
    }
}

impl Options {
    fn credentials(&self) -> Result<&ClientCredentials> {
        let missing = || DeviceError::Unavailable("servers and discovery need credentials".into());
        self.credentials.as_ref().ok_or_else(missing)
    }

    fn request(&self, device: Option<&String>) -> WorkerRequest {
        let Options { device: default, remote_threads, injections, .. } = self;
        WorkerRequest {
            device: device.unwrap_or(default).clone(),
            threads: *remote_threads,
            injection: !injections.is_empty(),
            foreign: self.foreign,
        }
    }

    fn open(&self, endpoint: &Endpoint) -> Result<Link> {
        let request = self.request(endpoint.device.as_ref());
        let Some((host, port)) = &endpoint.server else {
            let request = WorkerRequest { threads: self.local_threads, ..request };
            return Link::spawn(&self.command, request, self.silence);
        };
        let name = Endpoint { device: None, ..endpoint.clone() }.to_string();
        let addresses = (host.as_str(), *port).to_socket_addrs();
        let addresses = addresses.map_err(|error| DeviceError::Unavailable(format!("cannot find {name}: {error}")))?;
        self.connect(&name, &addresses.collect::<Vec<_>>(), request)
    }

    fn connect(&self, name: &str, addresses: &[SocketAddr], request: WorkerRequest) -> Result<Link> {
        Link::connect(name, addresses, self.credentials()?, request, self.silence)
    }
}
