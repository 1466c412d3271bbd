//! Who gets in: the cap on long-lived clients, and the request rate per address.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, HeaderName};
use metrics::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    config::Limits,
    metrics::{Counted, Metrics},
    refusal::{Code, Refusal},
};

pub struct Admission {
    seats: Arc<Semaphore>,
    occupied: Gauge,
    rate: Option<DefaultKeyedRateLimiter<IpAddr>>,
    address_header: Option<HeaderName>,
}

/// Held by a WebSocket or a streaming response for as long as it is open.
pub struct Seat {
    _permit: OwnedSemaphorePermit,
    _counted: Counted,
}

impl Admission {
    pub fn new(limits: &Limits, metrics: &Metrics) -> Self {
        Self {
            seats: Arc::new(Semaphore::new(limits.max_clients.get() as usize)),
            occupied: metrics.client_connections.clone(),
            rate: limits
                .rate_limit
                .map(Quota::per_second)
                .map(RateLimiter::keyed),
            address_header: limits.client_ip_header.clone(),
        }
    }

    pub fn seat(&self) -> Result<Seat, Refusal> {
        let permit = self.seats.clone().try_acquire_owned().map_err(|_| {
            Code::TOO_MANY_CLIENTS.refuse("this router serves as many clients as it may")
        })?;
        Ok(Seat {
            _permit: permit,
            _counted: Counted::new(&self.occupied),
        })
    }

    /// The address that a request counts against.
    pub fn client_address(&self, peer: SocketAddr, headers: &HeaderMap) -> IpAddr {
        // Earlier entries are the client's own claim.
        let forwarded = || {
            let list = headers
                .get_all(self.address_header.as_ref()?)
                .iter()
                .next_back()?;
            list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
        };
        forwarded().unwrap_or(peer.ip())
    }

    pub fn count_request(&self, client: IpAddr) -> Result<(), Refusal> {
        match &self.rate {
            Some(rate) if rate.check_key(&client).is_err() => {
                Err(Code::RATE_LIMITED.refuse("too many requests from this address"))
            }
            _ => Ok(()),
        }
    }

    pub fn forget_idle_addresses(&self) {
        if let Some(rate) = &self.rate {
            rate.retain_recent();
            rate.shrink_to_fit();
        }
    }
}
