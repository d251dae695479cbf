//! A repository whose refs are in a reftable works like any other. That takes git 2.45 or later.

use crate::gate::checkouts::script;
use jail_tests::World;

#[test]
fn branches_in_a_reftable_are_read() {
    let world = World::new();
    world.write("~/topic.inc", "[user]\n\tname = On Topic\n");
    let setup = "git init -q --ref-format=reftable; put .envrc one; git switch -qc topic; put .envrc two
        seq 500 | sed 's|.*|create refs/heads/many/& HEAD|' | git update-ref --stdin; git tag -am t v1
        git config --global includeIf.onbranch:topic.path ~/topic.inc";
    world.outside(&script(setup)).ok();
    assert_eq!(world.outside("git config user.name").ok(), "On Topic");
    assert_eq!(
        world.inside("git config user.name; git switch -q main; cat .envrc").ok(),
        "On Topic\none"
    );
    world.inside(&script("plant zz .envrc planted")).says(&[".envrc", "refs/heads/zz"]);
    world.inside("git switch -q zz").says(&["differs from the commit"]);
    assert_eq!(world.read(".envrc"), "one\n");
}
