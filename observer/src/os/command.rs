//! Runs an operator's command with no shell, a clean environment and a timeout, and then kills
//! whatever the command left running.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, Command};

use crate::model::network::name::Name;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How much of a failing command's standard error goes into the log.
const MAX_STDERR_BYTES: usize = 512;
/// How long to wait for the rest of standard error after a command has failed.
const STDERR_GRACE: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq)]
pub enum Failure {
    TimedOut(Duration),
    Failed(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(limit) => write!(f, "killed after {limit:?}"),
            Self::Failed(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Failure {}

/// Kills a command's process group when dropped, so also when the future that runs it is cancelled.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Runs the program and arguments in `words`, with `input` on its standard input.
pub async fn run(words: &[String], input: &[u8], timeout: Duration) -> Result<(), Failure> {
    let (program, arguments) =
        words.split_first().ok_or(Failure::Failed("the command is empty".into()))?;
    let mut child = Command::new(program)
        .args(arguments)
        .env_clear()
        .env("PATH", PATH)
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| Failure::Failed(format!("cannot start {program}: {error}")))?;
    let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let (stdin, mut stderr) = (child.stdin.take(), child.stderr.take());
    let mut tail: Vec<u8> = Vec::new();
    let feed = async {
        // A command need not read its input.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let pipes = async {
        tokio::join!(feed, read_tail(&mut stderr, &mut tail));
        std::future::pending::<()>().await;
    };
    // Only the exit counts: a stray child could hold the pipes open for ever.
    let exit = tokio::select! {
        biased;
        () = pipes => None,
        exit = child.wait() => Some(exit),
        () = tokio::time::sleep(timeout) => None,
    };
    drop(group);
    match exit {
        Some(Ok(status)) if status.success() => Ok(()),
        Some(Ok(status)) => {
            let _ = tokio::time::timeout(STDERR_GRACE, read_tail(&mut stderr, &mut tail)).await;
            let tail = Name::from_bytes(tail.trim_ascii());
            Err(Failure::Failed(if tail.is_empty() {
                status.to_string()
            } else {
                format!("{status}: {tail}")
            }))
        }
        Some(Err(error)) => Err(Failure::Failed(format!("cannot wait for {program}: {error}"))),
        None => {
            let _ = child.kill().await;
            Err(Failure::TimedOut(timeout))
        }
    }
}

/// Reads standard error to its end, and keeps the last `MAX_STDERR_BYTES` in `tail`.
async fn read_tail(stderr: &mut Option<ChildStderr>, tail: &mut Vec<u8>) {
    let Some(stderr) = stderr else { return };
    let mut chunk = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..count]);
        tail.drain(..tail.len().saturating_sub(MAX_STDERR_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(script: &str, input: &[u8], timeout: Duration) -> Result<(), Failure> {
        run(&["sh", "-c", script].map(String::from), input, timeout).await
    }

    #[tokio::test]
    async fn input_arrives_and_the_environment_does_not() {
        let script = r#"[ "$(cat)" = '$(x);y' ] && [ -z "$HOME$CARGO" ]"#;
        assert_eq!(shell(script, b"$(x);y", Duration::from_secs(30)).await, Ok(()));
    }

    #[tokio::test]
    async fn a_failure_carries_what_the_command_said() {
        let failure = shell("echo no such unit >&2; exit 3", b"", Duration::from_secs(30)).await;
        assert_eq!(failure, Err(Failure::Failed("exit status: 3: no such unit".into())));
    }

    #[tokio::test]
    async fn a_command_that_never_reads_still_times_out() {
        let limit = Duration::from_millis(50);
        assert_eq!(
            shell("sleep 600", &vec![0; 1 << 20], limit).await,
            Err(Failure::TimedOut(limit))
        );
    }
}
