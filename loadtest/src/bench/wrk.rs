//! The limit: `wrk` posting one fixed callback, with nothing to match, shape or remember.

use std::{io::Write, process::Command, time::Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json, value::to_raw_value};
use tempfile::NamedTempFile;
use tokio::time::sleep;
use watcher_proto::{
    Cursor,
    callback::{Action, CONTENT_TYPE, Message, PROTOCOL, PROTOCOL_HEADER},
};
use watcher_testkit::Process;

use super::{
    Bench,
    lab::{HOURLY, callback},
    nginx::Nginx,
    pump::Sample,
};
use crate::{
    stack::{TICKS, usage},
    traffic::Workload,
};

/// What it achieved, and the size of its body.
pub async fn measure(bench: &Bench) -> Result<(Sample, usize)> {
    let nginx = Nginx::start().await?;
    let body = body(&nginx)?;
    let mut script = NamedTempFile::new()?;
    writeln!(script, "wrk.method = 'POST'\nwrk.body = [==[{body}]==]")?;

    let mut command = Command::new("wrk");
    command.args(["--threads=1", "--connections=128", "--duration=1h"]);
    command.args(["-H", &format!("content-type: {CONTENT_TYPE}")]);
    command.args(["-H", &format!("{PROTOCOL_HEADER}: {PROTOCOL}")]);
    // An id of the usual length that nginx does not log.
    let url = nginx.callback_url(&"f".repeat(36));
    let wrk = Process::spawn(command.arg("-s").arg(script.path()).arg(url))?;

    let sample = Sample::median(async || {
        let (start, cpu) = (Instant::now(), usage::cpu_time(wrk.id())?);
        let before = nginx.callbacks().await?;
        sleep(bench.sample_time).await;
        Ok(Sample {
            count: (nginx.callbacks().await? - before) as f64,
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: (usage::cpu_time(wrk.id())? - cpu).as_secs_f64(),
            redis_cpu_seconds: 0.0,
        })
    });
    let sample = sample.await?;
    ensure!(sample.count > 0.0, "wrk posted nothing: {}", wrk.output());
    Ok((sample, body.len()))
}

/// The `next` that the senders make of one event.
pub fn body(nginx: &Nginx) -> Result<String> {
    let mut event: Value = serde_json::from_str(&Workload::ticks(TICKS).event(0, 100_000))?;
    event["cursor"] = "0".repeat(Cursor::LEN).into();
    event.as_object_mut().map(|fields| fields.remove("key"));
    Ok(serde_json::to_string(&Message {
        action: Action::Next,
        payload: Some(to_raw_value(&json!({ "data": { "event": event } }))?),
        ..Message::check(&callback(nginx, HOURLY))
    })?)
}
