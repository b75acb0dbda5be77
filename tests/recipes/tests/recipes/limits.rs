mod calls {
    use crate::prelude::*;

    recipe!("isolation", "price");

    #[tokio::test]
    async fn a_hung_dependency_takes_ten_calls_and_the_page_goes_without_suggestions() {
        let sandbox = Sandbox::new();
        let catalogue = sandbox.pool("catalogue");
        catalogue.stall();
        let _hung = [1; 10].map(|item| tokio::spawn(price(item)));
        catalogue.until(|stats| stats.in_use == 10).await;
        assert_eq!(price(1).await.unwrap_err().reason(), Reason::Full);
        assert!(suggestions(1).await.is_empty());

        catalogue.heal();
        pool("catalogue").drained().await;
        assert_eq!(suggestions(1).await, [2]);
    }
}

mod bytes {
    use crate::prelude::*;

    recipe!("isolation", "buffer");

    #[tokio::test(start_paused = true)]
    async fn buffers_that_are_kept_never_pass_the_budget() {
        let _sandbox = Sandbox::new();
        let refusal = async |length| buffer(length).await.err().map(|error| error.reason());
        let (kept, start) = (buffer(60 << 20).await.unwrap(), Instant::now());
        assert_eq!(refusal(usize::MAX).await, Some(Reason::Oversized));
        assert_eq!(refusal(5 << 20).await, Some(Reason::TimedOut));
        assert_eq!(start.elapsed(), 2 * SECOND);
        drop(kept);
        assert_eq!(refusal(5 << 20).await, None);
    }
}

mod tenants {
    use crate::prelude::*;

    recipe!("isolation", "report");

    #[tokio::test]
    async fn a_tenant_that_floods_gets_five_permits_and_five_places() {
        let sandbox = Sandbox::new();
        let reports = sandbox.pool("reports");
        reports.stall();
        let _flood = ["noisy"; 200].map(|tenant| tokio::spawn(report(tenant)));
        reports.until(|stats| stats.rejected == 190).await;
        let _other = tokio::spawn(report("quiet"));
        (reports.until(|stats| (stats.in_use, stats.queued) == (6, 5))).await;
    }
}

mod reserves {
    use crate::prelude::*;

    recipe!("isolation", "main");

    #[tokio::test]
    async fn a_member_that_floods_leaves_the_others_their_reserves() {
        let _sandbox = Sandbox::new();
        main().unwrap();
        let flood = |name| (0..100).flat_map(|_| pool(name).try_acquire()).collect();
        let held: [Vec<_>; 3] = ["ads", "search", "feed"].map(flood);
        assert_eq!(held.each_ref().map(Vec::len), [40, 10, 10]);
    }
}
