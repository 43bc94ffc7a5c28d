//! How long a busy server asks us to wait.

use std::time::Duration;

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use reqsign_core::time::Timestamp;

/// By `RateLimit` if that says that a quota is spent, and otherwise by `Retry-After`.
pub(super) fn asked_for(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let until = |date| {
        let second = |date| Timestamp::parse_rfc2822(date).ok().map(Timestamp::as_second);
        // The server's own clock, since ours may differ.
        let now = text(DATE).and_then(second).unwrap_or_else(|| Timestamp::now().as_second());
        u64::try_from(second(date)? - now).ok()
    };
    let quotas = headers.get_all("ratelimit").iter().filter_map(|value| value.to_str().ok());
    let reset = quotas.flat_map(|list| list.split(',')).filter_map(reset_of_spent).max();
    let seconds = reset
        .filter(|_| status == StatusCode::TOO_MANY_REQUESTS)
        .or_else(|| text(RETRY_AFTER).and_then(|value| value.parse().ok().or_else(|| until(value))))?;
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

/// A quota is `"api";r=0;t=55`: its name, the requests that remain, and the seconds until it is reset.
fn reset_of_spent(quota: &str) -> Option<u64> {
    let number = |key: &str| {
        let mut pairs = quota.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|(found, _)| found.trim() == key)?.1.trim().parse::<u64>().ok()
    };
    // The seconds may be rounded down.
    number("t").filter(|_| number("r") == Some(0)).map(|seconds| seconds.saturating_add(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_ask_for_a_pause() {
        let date = ("date", "Thu, 01 Jan 2026 00:00:00 GMT");
        for (status, headers, seconds) in [
            (503, &[("retry-after", "120")][..], Some(120)),
            (503, &[("retry-after", "0")], None),
            (503, &[("retry-after", "soon")], None),
            (503, &[date, ("retry-after", "Thu, 01 Jan 2026 00:01:30 GMT")], Some(90)),
            (503, &[date, ("retry-after", "Wed, 31 Dec 2025 00:00:00 GMT")], None),
            (429, &[("ratelimit", "\"api\";r=0;t=55"), ("retry-after", "3")], Some(56)),
            (429, &[("ratelimit", "\"api\";r=9;t=200, \"resolvers\"; r=0; t=7")], Some(8)),
            (429, &[("ratelimit", "\"api\";r=9;t=200"), ("retry-after", "3")], Some(3)),
            (503, &[("ratelimit", "\"api\";r=0;t=55")], None),
        ] {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let pause = asked_for(StatusCode::from_u16(status).unwrap(), &map.collect());
            assert_eq!(pause, seconds.map(Duration::from_secs), "{headers:?}");
        }
    }
}
