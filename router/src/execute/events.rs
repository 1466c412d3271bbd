//! Joins the events of one registration, in order and in batches, once for all of its clients.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::HeaderMap;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    draft::{Draft, path_of},
    entities::rename,
    run::{Replies, Run},
    splits::SplitBudget,
};
use crate::{
    federation::Step,
    operation::Execution,
    refusal::{Code, Refusal},
    registry::{Ending, Event, JoinQueue, Registration, Registry},
    subgraph::Client,
};

/// An event after a pause is joined at once. Those that follow within this time gather.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
const MAX_BATCH_EVENTS: usize = 256;
/// Until it is known how large joined events are.
const FIRST_BATCH_EVENTS: usize = 16;
/// What a batch should come to once it is joined, judged by the batch before it.
const BATCH_BYTES: usize = 1 << 20;

/// Runs until the subscription is over and its last event is with the clients.
pub async fn join_events(
    client: Client,
    registry: Arc<Registry>,
    registration: Arc<Registration>,
    headers: HeaderMap,
) {
    let Some(queue) = &registration.queue else {
        return;
    };
    let joining = join_all(&client, &registry, &registration, queue, &headers);
    let joining = AssertUnwindSafe(joining).catch_unwind();
    let ending = match registration.deserted.run_until_cancelled(joining).await {
        None => return,
        Some(Ok(ending)) => ending,
        // Or its clients would wait for ever on a stream that looks alive.
        Some(Err(_)) => Ending::completed(Code::INTERNAL.refuse("joining failed").errors),
    };
    registration.end_streams(&ending);
}

async fn join_all(
    client: &Client,
    registry: &Registry,
    registration: &Registration,
    queue: &JoinQueue,
    headers: &HeaderMap,
) -> Ending {
    let (mut size, mut splits) = (FIRST_BATCH_EVENTS, SplitBudget::default());
    let mut next_batch = Instant::now();
    loop {
        if let Err(ending) = queue.await_event().await {
            return ending;
        }
        // Asked only now, so that a quiet stream sets no timer.
        if queue.len() < size && Instant::now() < next_batch {
            sleep_until(next_batch).await;
        }
        let (events, execution) = (queue.take(size), queue.execution());
        if execution.joins() {
            next_batch = Instant::now() + BATCH_INTERVAL;
        }
        let (mut batches, mut bytes) = (vec![&events[..]], 0);
        while let Some(batch) = batches.pop() {
            // Boxed, so that an idle subscription stays small.
            let joining = Box::pin(join(client, &execution, headers, batch, &mut splits));
            let Some(joined) = joining.await else {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
                continue;
            };
            bytes += joined.iter().map(Event::weight).sum::<usize>();
            registry.publish_joined(registration, &joined).await;
        }
        size = (BATCH_BYTES * events.len() / bytes).clamp(1, MAX_BATCH_EVENTS);
        if queue.len() > 0 {
            tokio::task::yield_now().await;
        }
    }
}

/// Returns `None` if `events` failed together where some might succeed apart, and `splits` allows
/// that try.
async fn join(
    client: &Client,
    execution: &Execution,
    headers: &HeaderMap,
    events: &[Event],
    splits: &mut SplitBudget,
) -> Option<Vec<Event>> {
    let step = (execution.steps.subscription.as_ref()).expect("only a subscription has a queue");
    let drafts = events.iter().map(|event| read(execution, step, event));
    let replies = Replies::new(execution);
    let mut run = Run::new(execution, client, drafts.collect());
    run.all_stages(headers, &replies).await;
    if !run.failed_together && !run.is_full() {
        splits.earn(events.len());
    } else if events.len() > 1 && splits.spend() {
        return None;
    }
    let failed = |refusal: Refusal| json!({ "data": null, "errors": refusal.errors }).to_string();
    let responses = run.drafts.iter().map(|draft| run.finish(draft));
    Some(
        responses
            .map(|it| Event::new(&it.unwrap_or_else(failed)))
            .collect(),
    )
}

fn read<'a>(execution: &Execution, step: &'a Step, event: &'a Event) -> Draft<'a> {
    let mut draft = Draft::parse(event.json(), step).unwrap_or_else(|_| {
        let message = "the event does not have the shape that was asked for";
        Draft {
            errors: Code::INVALID_VALUE.refuse(message).errors,
            ..Draft::default()
        }
    });
    for error in std::mem::take(&mut draft.errors) {
        draft.report(&execution.steps, &error, &[], path_of(&error));
    }
    for part in &step.parts {
        rename(&execution.graph.annotated, &part.renames, &mut draft.data);
    }
    draft
}
