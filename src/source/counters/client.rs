//! The server's side of the counting child: its environment, its deadline and its end.

use std::{
    collections::BTreeMap,
    env, io,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::{
    Agent, Answer, CounterError, Profiler, Window, lock,
    protocol::{Job, Request},
};
use crate::{
    helper::{self, Helper, Transcript, search::Search},
    model::{Block, CounterInfo, Text},
};

/// Variables that would hide GPUs, load another profiler, or keep the SDK's warnings from standard error.
const UNWANTED_VARIABLES: [&str; 8] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCP_TOOL_",
    "HSA_TOOLS_",
    "ROCPROFILER_LOG_",
    "GLOG_",
];
const VARIABLES: [(&str, &str); 3] = [
    ("ROCPROFILER_LOG_LEVEL", "warning"),
    // An idle queue slows other work on its GPU.
    ("ROCPROFILER_ONDEMAND_QUEUE", "1"),
    // A lock that is freed only at exit can leave the peak-TOPS limiter off.
    ("ROCPROFILER_DEVICE_LOCK_AT_START", "0"),
];
const QUOTED_CHARACTERS: usize = 300;

pub struct ChildProfiler {
    library: Option<PathBuf>,
    /// For all of one child's calls together.
    timeout: Duration,
    window: Duration,
    running: Option<Running>,
    stuck: Option<Helper>,
}

struct Running {
    helper: Helper,
    transcript: Transcript,
    time_left: Duration,
}

impl ChildProfiler {
    pub fn new(library: Option<PathBuf>, timeout: Duration, window: Duration) -> Self {
        Self { library, timeout, window, running: None, stuck: None }
    }

    /// Returns the child's first answer.
    fn spawn<T: DeserializeOwned>(&mut self, mut command: Command, job: &Job) -> Result<T, CounterError> {
        if self.is_stuck() {
            return Err(CounterError::failed("the last child is still stuck in the kernel"));
        }
        let start = || {
            let transcript = Transcript::create()?;
            command.stderr(transcript.for_child()?);
            Ok(Running { helper: Helper::spawn(command, job)?, transcript, time_left: self.timeout })
        };
        self.running =
            Some(start().map_err(|error: io::Error| CounterError::failed(format!("cannot start a child: {error}")))?);
        let answer: Result<T, CounterError> = self.exchange("starting", Helper::receive)?;
        if answer.is_err() {
            // How a child ends after its refusal adds nothing to that.
            let _ = self.close();
        }
        answer
    }

    fn call<T: DeserializeOwned>(&mut self, doing: &str, request: Request) -> Result<T, CounterError> {
        self.exchange(doing, |helper, deadline| helper.call(&request, deadline))
    }

    fn exchange<T>(
        &mut self,
        doing: &str,
        talk: impl FnOnce(&mut Helper, Instant) -> io::Result<T>,
    ) -> Result<T, CounterError> {
        let mut running = self.running.take().ok_or_else(|| CounterError::failed("no child is running"))?;
        let began = Instant::now();
        match talk(&mut running.helper, began + running.time_left) {
            Ok(answer) => {
                running.time_left = running.time_left.saturating_sub(began.elapsed());
                self.running = Some(running);
                Ok(answer)
            }
            Err(error) => {
                let what = running.helper.explain(&error);
                Err(self.abandon(running, &format!("{what} while {doing}")))
            }
        }
    }

    fn abandon(&mut self, running: Running, what: &str) -> CounterError {
        self.stuck = running.helper.kill();
        let printed = running.transcript.take().unwrap_or_default();
        let printed: String = printed
            .split_whitespace()
            .flat_map(|word| [" ", word])
            .flat_map(str::chars)
            .take(QUOTED_CHARACTERS)
            .collect();
        CounterError::failed(format!(
            "the child {what}{}{printed}",
            if printed.is_empty() { "" } else { ", and printed:" }
        ))
    }
}

impl Profiler for ChildProfiler {
    fn open(&mut self, counted: &[Agent]) -> Result<Vec<Agent>, CounterError> {
        let mut command = helper::command(helper::COUNTERS_COMMAND);
        for (name, _) in env::vars_os() {
            if UNWANTED_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.envs(VARIABLES);
        if !counted.is_empty() {
            // Older releases put a high-priority queue on every GPU that HSA sees.
            let indices: Vec<_> = counted.iter().map(|agent| agent.runtime_index.to_string()).collect();
            command.env("ROCR_VISIBLE_DEVICES", indices.join(","));
        }
        let search = Search::new("librocprofiler-sdk.so", &[1, 0], self.library.as_deref());
        let counted = counted.iter().map(|agent| agent.kfd_id).collect();
        self.spawn(command, &Job::Sdk { search, counted, patience: self.window + self.timeout })
    }

    fn counters(&mut self, agent: u64) -> Answer<Vec<CounterInfo>> {
        self.call("listing counters", Request::Counters(agent))
    }

    fn fits(&mut self, agent: u64, names: &[Text]) -> Result<bool, CounterError> {
        self.call("trying a set of counters", Request::Fits(agent, names.into()))
    }

    fn start(&mut self, agent: u64, names: &[Text]) -> Answer<()> {
        self.call("starting to count", Request::Start(agent, names.into()))
    }

    fn finish(&mut self, agent: u64) -> Answer<Window> {
        self.call("sampling", Request::Finish(agent))
    }

    fn close(&mut self) -> Result<(), CounterError> {
        let Some(mut running) = self.running.take() else { return Ok(()) };
        // A child with nothing more to do has already left.
        let _ = running.helper.send(&Request::Close);
        match running.helper.await_exit(running.time_left) {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(self.abandon(running, &format!("ended ({status}) while exiting"))),
            None => Err(self.abandon(running, "did not exit in time")),
        }
    }

    fn thunk_blocks(&mut self, render_minors: &[u32]) -> Result<BTreeMap<u32, Vec<Block>>, CounterError> {
        let search = Search::new("libhsakmt.so", &[1], self.library.as_deref());
        let job = Job::Thunk { search, render_minors: render_minors.into() };
        let blocks = self.spawn(helper::command(helper::COUNTERS_COMMAND), &job)?;
        self.close().map(|()| blocks)
    }

    fn has_capability(&self) -> bool {
        lock::has_capability()
    }

    fn is_stuck(&mut self) -> bool {
        self.stuck.take_if(|helper| helper.exit_status().is_some());
        self.stuck.is_some()
    }
}
