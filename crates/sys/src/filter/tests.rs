//! Runs compiled filters in a small interpreter, and compares them with a plain reading of the rules.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const OWN_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const I386: u32 = 0x4000_0003;
const X32_BIT: u32 = 0x4000_0000;
const NOT_LISTED: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// The part of classic BPF that the compiler uses. Any other instruction fails the test.
fn interpret(filter: &[sock_filter], architecture: u32, number: u32, arguments: [u64; 6]) -> u32 {
    let mut data = [number.to_ne_bytes(), architecture.to_ne_bytes(), [0; 4], [0; 4]].concat();
    data.extend(arguments.iter().flat_map(|argument| argument.to_ne_bytes()));
    let (mut accumulator, mut next) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = filter[next];
        next += 1;
        match code {
            LOAD => accumulator = u32::from_ne_bytes(data[k as usize..][..4].try_into().unwrap()),
            AND => accumulator &= k,
            JUMP => next += k as usize,
            JUMP_IF_EQUAL => next += usize::from(if accumulator == k { jt } else { jf }),
            JUMP_IF_AT_LEAST => next += usize::from(if accumulator >= k { jt } else { jf }),
            RETURN => return k,
            other => panic!("unknown instruction {other:#x}"),
        }
    }
}

fn expected(program: &Program, number: u32, arguments: [u64; 6]) -> u32 {
    let Some(rules) = program.0.get(&number.into()) else { return NOT_LISTED };
    let holds = |test: &Test| {
        (arguments[usize::from(test.argument)] as u32 & test.mask == test.value) == test.is_equal
    };
    let matching = rules.conditional.iter().find(|(tests, _)| tests.iter().all(holds));
    let action = matching.map(|(_, action)| *action).or(rules.otherwise);
    action.map_or(NOT_LISTED, |action| action.instruction().k)
}

fn any_rule() -> impl Strategy<Value = (i64, Vec<Test>, Action)> {
    let test = prop_oneof![
        (0..6u8, 0..4u32).prop_map(|(argument, value)| Test::is(argument, value)),
        (0..6u8, 0..4u32).prop_map(|(argument, value)| Test::is_not(argument, value)),
        (0..6u8, 1..4u32, 0..4u32).prop_map(|(at, mask, value)| Test::masked(at, mask, value)),
    ];
    let action = prop_oneof![
        Just(Action::Allow),
        Just(Action::Gate),
        Just(Action::FakeSuccess),
        (1..5i32).prop_map(Action::Fail),
    ];
    (0..200i64, prop::collection::vec(test, 0..4), action)
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Hundreds of rules make branches too long for one conditional jump.
    #[test]
    fn a_filter_does_what_its_rules_say(
        rules in prop::collection::vec(any_rule(), 0..400),
        calls in prop::collection::vec(prop::array::uniform6((0..4u64, any::<u32>())), 8),
    ) {
        let mut program = Program::default();
        for (number, tests, action) in &rules {
            if tests.is_empty() {
                program.always(&[*number], *action);
            } else {
                program.when(*number, tests, *action);
            }
        }
        let filter = program.compile().unwrap();
        for call in calls {
            // The upper half of an argument must never matter.
            let arguments = call.map(|(low, high)| low | u64::from(high) << 32);
            for number in 0..210 {
                let found = interpret(&filter, OWN_ARCHITECTURE, number, arguments);
                prop_assert_eq!(found, expected(&program, number, arguments), "call {}", number);
            }
        }
    }
}

#[test]
fn no_other_architecture_gets_through() {
    let mut program = Program::default();
    program.always(&[0, 1, 2], Action::Allow);
    let filter = program.compile().unwrap();
    assert_eq!(interpret(&filter, OWN_ARCHITECTURE, 1, [0; 6]), libc::SECCOMP_RET_ALLOW);
    assert_eq!(interpret(&filter, I386, 1, [0; 6]), libc::SECCOMP_RET_KILL_PROCESS);
    assert_eq!(interpret(&filter, OWN_ARCHITECTURE, X32_BIT | 1, [0; 6]), NOT_LISTED);
}

#[test]
fn the_first_rule_wins_and_always_comes_last() {
    let mut program = Program::default();
    program.always(&[7], Action::Gate);
    program.always(&[7], Action::Allow);
    program.when(7, &[Test::has(0, 1)], Action::Fail(libc::EPERM));
    program.when(7, &[Test::is(0, 1)], Action::Allow);
    let filter = program.compile().unwrap();
    let with = |first| interpret(&filter, OWN_ARCHITECTURE, 7, [first, 0, 0, 0, 0, 0]);
    assert_eq!(with(1), libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
    assert_eq!(with(2), libc::SECCOMP_RET_USER_NOTIF);
}
