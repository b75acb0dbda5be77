use crate::prelude::*;

recipe!("overload", "search");

fn query(tenant: &str, is_prefetch: bool) -> Query {
    Query {
        tenant: tenant.into(),
        allowance: 2000,
        is_prefetch,
        due: (Instant::now() + SECOND).into_std(),
    }
}

async fn refusal(query: Query) -> Option<Reason> {
    let error = search(&query).await.err()?;
    Some(error.downcast::<Rejected>().unwrap().reason())
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_prefetches_makes_way_and_nobody_waits_past_a_second() {
    let sandbox = Sandbox::new();
    let faults = sandbox.pool("search");
    faults.key("crawler").stall();
    let start = Instant::now();
    let flood = [(); 24 + 1024].map(|()| tokio::spawn(refusal(query("crawler", true))));
    (faults.until(|stats| (stats.in_use, stats.queued) == (24, 1024))).await;

    assert_eq!(refusal(query("shopper", false)).await, None);
    assert_eq!(start.elapsed(), Duration::ZERO);
    for waiter in flood.into_iter().skip(24) {
        assert_eq!(waiter.await.unwrap(), Some(Reason::TimedOut));
    }
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_calls_hang_holds_only_its_allowance() {
    let sandbox = Sandbox::new();
    let faults = sandbox.pool("search");
    faults.key("hung").stall();
    let small = || Query {
        allowance: 3,
        ..query("hung", false)
    };
    let _calls = [(); 6].map(|()| tokio::spawn(refusal(small())));
    (faults.until(|stats| (stats.in_use, stats.queued) == (3, 3))).await;
    assert_eq!(refusal(small()).await, Some(Reason::KeyFull));
    assert_eq!(refusal(query("other", false)).await, None);
}
