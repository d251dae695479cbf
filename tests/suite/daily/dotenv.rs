//! A masked `.env` keeps its keys and harmless values.

use crate::control::jail;
use jail_tests::World;

const FILE: &str = "\u{feff}# was: canary\r\nexport PORT=3000\r\nAPP_NAME=\"My App\"\r\n\
                    DATABASE_URL=postgres://app:canary@localhost:5432/app\r\n\
                    SIGNING_KEY=\"canary\r\ncanary\"\r\nOTHER=canary # canary\r\n";
const LOAD: &str = ". ./.env; echo $PORT $APP_NAME $DATABASE_URL ${#SIGNING_KEY} $OTHER";

fn world() -> World {
    let world = World::new().with_git();
    world.write(".env", FILE);
    world
}

#[test]
fn the_app_starts_and_the_hidden_values_are_named_once() {
    let world = world();
    let first = world.inside(LOAD);
    let url = "postgres://app:jailplaceholder@localhost:5432/app";
    assert_eq!(first.ok(), format!("3000 My App {url} 15 jailplaceholder"));
    first.says(&["DATABASE_URL, SIGNING_KEY, OTHER", "--reveal .env:DATABASE_URL"]);
    let second = world.inside("cat .env; git add -A; git status --porcelain");
    assert!(!second.ok().contains("canary") && second.stderr.is_empty(), "{second}");
    assert_eq!(world.outside("git ls-files").ok(), "README");
    assert_eq!(world.read(".env"), FILE);
    assert!(jail(&world, &["doctor", "--", "sh"]).ok().contains("SIGNING_KEY"));
}

#[test]
fn one_value_can_be_revealed_by_flag_or_policy() {
    let world = world();
    let flagged = world.jail(&["--reveal", ".env:OTHER"]).sh("cat .env").ok();
    assert!(
        flagged.contains("OTHER=canary") && flagged.matches("canary").count() == 1,
        "{flagged}"
    );
    world.policy("[filesystem]\nreveal = [\".env:DATABASE_URL\", \"*KEY\"]\n");
    let listed = world.inside("cat .env").ok();
    assert!(listed.contains("app:canary@") && listed.matches("canary").count() == 1, "{listed}");
}

#[test]
fn a_file_that_cant_be_parsed_is_masked_whole_and_named() {
    let world = world();
    world.write(".env", "PORT=3000\ncanary\n");
    let output = world.inside("cat .env");
    assert!(!output.says(&["masked whole", "line 2"]).to_string().contains("canary"));
    assert!(!output.stdout.contains("PORT"));
}

#[test]
fn a_credentials_placeholder_is_not_overridden() {
    let world = world();
    world.set_env("OTHER", "canary-from-the-environment");
    world.policy("[[credential]]\nenv = \"OTHER\"\nhosts = [\"api.test\"]\n");
    world.inside("before=$OTHER; . ./.env; test $OTHER = $before").ok();
}

#[test]
fn a_file_that_only_the_jail_wrote_is_its_own_until_the_user_adds_to_it() {
    let world = World::new();
    world.inside("echo TOKEN=made-up >.env").ok();
    world.inside("echo SECOND_TOKEN=too >>.env").ok();
    assert_eq!(world.inside("cat .env").ok(), "TOKEN=made-up\nSECOND_TOKEN=too");
    world.outside("echo REAL_TOKEN=canary >>.env").ok();
    assert!(!world.inside("cat .env").ok().contains("canary"));

    world.jail(&["--reveal", ".env"]).sh("cp .env .env.copy").ok();
    assert!(!world.inside("cat .env.copy").ok().contains("canary"));
}
