use crate::prelude::*;

recipe!("operating", "shut_down");

fn queueing(name: &str) -> Pool {
    Pool::builder(name).max(1).queue(1).register().unwrap()
}

#[tokio::test(start_paused = true)]
async fn accepted_jobs_can_still_call_other_pools_and_new_ones_are_refused() {
    let (_sandbox, start) = (Sandbox::new(), Instant::now());
    let entrances = [queueing("orders")];
    queueing("payments");
    let order = async || {
        sleep(SECOND).await;
        pool("payments").run(sleep(SECOND)).await
    };
    let accepted = [(); 2].map(|()| entrances[0].spawn(order()).unwrap());
    let late = async {
        sleep(3 * SECOND).await;
        entrances[0].spawn(order()).unwrap_err().reason()
    };
    let outcome = tokio::join!(shut_down(&entrances, 10 * SECOND), late);
    assert_eq!(
        (outcome, start.elapsed()),
        ((true, Reason::Closed), 4 * SECOND)
    );
    for job in accepted {
        assert_eq!(job.await, Ok(Ok(())));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_starts_in_a_pool_that_had_drained_is_waited_for() {
    let (_sandbox, start) = (Sandbox::new(), Instant::now());
    let (audit, mail) = (queueing("audit"), queueing("mail"));
    let orders = Pool::builder("a private pool").max(1).build().unwrap();
    let send_mail = async move {
        sleep(SECOND).await;
        drop(audit.spawn(sleep(SECOND)).unwrap());
    };
    let order = orders.spawn(async move {
        sleep(SECOND).await;
        drop(mail.spawn(send_mail).unwrap());
    });
    drop(order.unwrap());
    assert!(shut_down(&[orders], 10 * SECOND).await);
    assert_eq!(start.elapsed(), 3 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_hung_job_holds_it_up_only_until_the_deadline_and_its_waiters_are_told() {
    let (_sandbox, start) = (Sandbox::new(), Instant::now());
    let (orders, payments) = (queueing("orders"), queueing("payments"));
    let _hung = payments.spawn(pending::<()>()).unwrap();
    let waiting = payments.spawn(async {}).unwrap();
    assert!(!shut_down(&[orders], 10 * SECOND).await);
    assert_eq!(payments.stats().queued, 0);
    assert_eq!(waiting.await.unwrap_err().reason(), Reason::Closed);
    assert_eq!(payments.enqueue().unwrap_err().reason(), Reason::Closed);
    assert_eq!(start.elapsed(), 10 * SECOND);
}
