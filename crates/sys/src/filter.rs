//! Turns rules with many actions into one BPF program.
//!
//! seccompiler gives a filter one action and searches it from the top, and the kernel takes long to
//! load what it makes. So it supplies the check on the architecture, and behind that comes a binary
//! search on the call's number, and then each of that call's rules in turn.

use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, sock_filter};
use std::collections::BTreeMap;

const LOAD: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const JUMP_IF_AT_LEAST: u16 = (libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K) as u16;
const JUMP_IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K) as u16;
const AND: u16 = (libc::BPF_ALU | libc::BPF_AND | libc::BPF_K) as u16;
/// Where the number of the call lies in `seccomp_data`.
const CALL_NUMBER: u32 = 0;
/// Where the low half of the first argument lies in `seccomp_data`.
const ARGUMENTS: u32 = if cfg!(target_endian = "little") { 16 } else { 20 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Allow,
    Fail(i32),
    /// Return 0 and do nothing.
    FakeSuccess,
    Gate,
}

impl Action {
    fn instruction(self) -> sock_filter {
        let value = match self {
            Action::Allow => libc::SECCOMP_RET_ALLOW,
            Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Action::FakeSuccess => libc::SECCOMP_RET_ERRNO,
            Action::Gate => libc::SECCOMP_RET_USER_NOTIF,
        };
        instruction(RETURN, value)
    }
}

/// A test on the low 32 bits of one argument.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    argument: u8,
    mask: u32,
    value: u32,
    is_equal: bool,
}

impl Test {
    pub fn is(argument: u8, value: u32) -> Self {
        Test::masked(argument, u32::MAX, value)
    }

    pub fn is_not(argument: u8, value: u32) -> Self {
        Test { is_equal: false, ..Test::is(argument, value) }
    }

    pub fn masked(argument: u8, mask: u32, value: u32) -> Self {
        Test { argument, mask, value: value & mask, is_equal: true }
    }

    pub fn has(argument: u8, flag: u32) -> Self {
        Test::masked(argument, flag, flag)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Rules {
    conditional: Vec<(Vec<Test>, Action)>,
    otherwise: Option<Action>,
}

/// For each call, the first rule that matches wins, and `always` only counts if none does.
#[derive(Default)]
pub struct Program(BTreeMap<i64, Rules>);

impl Program {
    pub fn when(&mut self, number: i64, tests: &[Test], action: Action) {
        self.0.entry(number).or_default().conditional.push((tests.to_vec(), action));
    }

    /// The first such action for a call stands.
    pub fn always(&mut self, numbers: &[i64], action: Action) {
        for number in numbers {
            self.0.entry(*number).or_default().otherwise.get_or_insert(action);
        }
    }

    pub fn compile(&self) -> Result<BpfProgram, BackendError> {
        // The first number of each stretch of calls that are treated alike. The last takes in x32.
        let (unlisted, end) = (Rules::default(), self.0.keys().last().map_or(0, |last| last + 1));
        let mut stretches: Vec<(i64, &Rules)> =
            (0..=end).map(|n| (n, self.0.get(&n).unwrap_or(&unlisted))).collect();
        stretches.dedup_by(|next, last| next.1 == last.1 && next.1.conditional.is_empty());
        let mut program = architecture_check()?;
        program.push(instruction(LOAD, CALL_NUMBER));
        program.extend(search(&stretches));
        Ok(program)
    }
}

/// A filter that lets every call through, for finding out whether filters can be loaded.
pub fn allow_everything() -> BpfProgram {
    vec![Action::Allow.instruction()]
}

fn instruction(code: u16, k: u32) -> sock_filter {
    sock_filter { code, jt: 0, jf: 0, k }
}

/// Kills a program of another architecture, whose numbers mean other calls.
fn architecture_check() -> Result<BpfProgram, BackendError> {
    let (otherwise, unused) = (SeccompAction::KillProcess, SeccompAction::Allow);
    let empty =
        SeccompFilter::new(BTreeMap::new(), otherwise, unused, std::env::consts::ARCH.try_into()?)?;
    let mut program = BpfProgram::try_from(empty)?;
    program.pop();
    Ok(program)
}

fn search(stretches: &[(i64, &Rules)]) -> BpfProgram {
    if let [(_, rules)] = stretches {
        let conditional = rules.conditional.iter().flat_map(|(tests, action)| rule(tests, *action));
        let otherwise = rules.otherwise.unwrap_or(Action::Fail(libc::ENOSYS));
        return conditional.chain([otherwise.instruction()]).collect();
    }
    let (low, high) = stretches.split_at(stretches.len() / 2);
    let (first_high, low) = (high[0].0 as u32, search(low));
    let branch = match u8::try_from(low.len()) {
        Ok(jt) => vec![sock_filter { code: JUMP_IF_AT_LEAST, jt, jf: 0, k: first_high }],
        Err(_) => vec![
            sock_filter { code: JUMP_IF_AT_LEAST, jt: 0, jf: 1, k: first_high },
            instruction(JUMP, low.len() as u32),
        ],
    };
    [branch, low, search(high)].concat()
}

/// Returns `action` if all of `tests` hold, and otherwise runs off its end.
fn rule(tests: &[Test], action: Action) -> BpfProgram {
    // Built backwards, so that each test knows how far that end is.
    let mut program = vec![action.instruction()];
    for test in tests.iter().rev() {
        let rest = u8::try_from(program.len()).expect("a rule has a few tests");
        let (jt, jf) = if test.is_equal { (0, rest) } else { (rest, 0) };
        program.push(sock_filter { code: JUMP_IF_EQUAL, jt, jf, k: test.value });
        if test.mask != u32::MAX {
            program.push(instruction(AND, test.mask));
        }
        program.push(instruction(LOAD, ARGUMENTS + 8 * u32::from(test.argument)));
    }
    program.reverse();
    program
}

#[cfg(test)]
mod tests;
