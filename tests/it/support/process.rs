//! A child process that never outlives its test, and whose output a failure shows.

use std::fs;
use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use tempfile::NamedTempFile;

use super::wait::look_for;
use super::{line_with, wait_for, wait_until};

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Everything that was printed, once the exit code has proved to be `code`.
    #[track_caller]
    pub fn expect(&self, code: i32) -> String {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, Some(code), "exit code, after:\n{printed}");
        printed
    }
}

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: Command) -> Self {
        Self::spawn_with(command, |_| {})
    }

    /// `redirect` may send an output elsewhere than to the file that captures it.
    pub fn spawn_with(mut command: Command, redirect: impl FnOnce(&mut Command)) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap());
        command.stderr(stderr.reopen().unwrap());
        redirect(&mut command);
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        read_text(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        read_text(self.stderr.path())
    }

    /// Waits for a line with these words on either output.
    #[track_caller]
    pub fn wait_for_line(&self, words: &[&str]) -> String {
        wait_for(&format!("a printed line with {words:?}"), || {
            line_with(&(self.stdout() + &self.stderr()), words).map(str::to_owned)
        })
    }

    pub fn proc_path(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.child.id()).into()
    }

    pub fn threads_named(&self, prefix: &str) -> usize {
        let tasks = fs::read_dir(self.proc_path("task")).unwrap().flatten();
        let names = tasks.map(|task| read_text(&task.path().join("comm")));
        names.filter(|name| name.starts_with(prefix)).count()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sets a soft limit of the running process; `None` lifts it to the hard limit.
    pub fn limit(&self, resource: Resource, soft: Option<u64>) {
        let maximum = getrlimit(resource).maximum;
        let current = soft.or(maximum);
        let pid = Pid::from_child(&self.child);
        prlimit(Some(pid), resource, Rlimit { current, maximum }).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn outcome(&mut self) -> Outcome {
        wait_until("the process to end", || self.has_ended());
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.outcome()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- stdout\n{}", tail(&self.stdout()));
            eprintln!("--- stderr\n{}", tail(&self.stderr()));
        }
        if self.has_ended() {
            return;
        }
        // A process that is killed outright writes no coverage data.
        self.signal(Signal::CONT);
        self.signal(Signal::TERM);
        if look_for(|| self.has_ended().then_some(())).is_none() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
            assert!(thread::panicking(), "SIGTERM did not end the process");
        }
    }
}

/// A pipe whose reader has gone.
pub fn closed_pipe() -> PipeWriter {
    io::pipe().unwrap().1
}

/// A file's text, or nothing if it does not exist yet.
pub fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(8000))..]
}
