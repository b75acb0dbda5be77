use crate::prelude::*;

recipe!("operating", "behind");

#[bulkhead_core::bulkhead(pool = "inventory", max = 2, queue = 1, max_wait = "1s")]
async fn stock() -> io::Result<u32> {
    Ok(7)
}

fn breaker() -> AsyncRecloser {
    let breaker = recloser::Recloser::custom().error_rate(0.5).closed_len(4);
    breaker.open_wait(3600 * SECOND).build().into()
}

#[tokio::test(start_paused = true)]
async fn hung_calls_give_their_permits_back_and_open_the_breaker_which_then_takes_none() {
    let (sandbox, breaker) = (Sandbox::new(), breaker());
    let inventory = sandbox.pool("inventory");
    inventory.slow(60 * SECOND);
    for _ in 0..5 {
        let timed_out = |error: &io::Error| error.kind() == io::ErrorKind::TimedOut;
        let answer = behind(&breaker, stock()).await;
        assert!(matches!(answer, Err(Error::Inner(error)) if timed_out(&error)));
    }
    let answer = behind(&breaker, stock()).await;
    assert!(matches!(answer, Err(Error::Rejected)));
    let stats = inventory.stats();
    assert_eq!((stats.admitted, stats.in_use), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_times_out_in_the_queue_leaves_the_breaker_closed() {
    let (sandbox, breaker) = (Sandbox::new(), breaker());
    let inventory = sandbox.pool("inventory");
    inventory.saturate();
    for _ in 0..20 {
        let answer = behind(&breaker, stock()).await;
        assert!(matches!(answer, Err(Error::Inner(_))));
    }
    inventory.heal();
    assert_eq!(behind(&breaker, stock()).await.unwrap(), 7);
}
