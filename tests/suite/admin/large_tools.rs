//! Gradle and .NET under Docker's defaults. They are slow, so only `cargo xtask test --full` has them.

use jail_tests::{Container, World};

fn jailed(world: &World, script: &str) -> String {
    world.write(".env", "TOKEN=canary");
    let container = Container::new(world);
    container.run().args(["jail", "entrypoint", "--"]).sh(script).ok()
}

#[test]
fn gradle_builds_offline_with_its_daemon() {
    let world = World::new().with_installed("gradle");
    world.write("settings.gradle", "rootProject.name = 'app'");
    world.write("build.gradle", "plugins { id 'java' }");
    let main =
        r#"class A { public static void main(String[] none) { System.out.println("built"); } }"#;
    world.write("src/main/java/A.java", main);
    let script =
        "gradle -q --offline jar; gradle -q --offline clean jar; java -cp build/libs/app.jar A";
    assert_eq!(jailed(&world, script), "built");
}

#[test]
fn dotnet_builds_three_projects_in_parallel() {
    let world = World::new().with_installed("dotnet");
    world.prepend_path("/opt/dotnet/lib/dotnet");
    world.write(
        "nuget.config",
        "<configuration><packageSources><clear/></packageSources></configuration>",
    );
    let script = "export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
        export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true
        { dotnet new console -o app; dotnet new classlib -o one; dotnet new classlib -o two
          dotnet add app reference one two; dotnet build app -m:3; } >&2
        dotnet app/bin/Debug/*/app.dll";
    assert_eq!(jailed(&world, script), "Hello, World!");
}
