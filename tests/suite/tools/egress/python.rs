//! Real pip, uv and Poetry, with the user's own environments and safeguards.

use super::registries::{built, host, with_pip};
use super::*;
use jail_tests::fixtures::Server;

/// An index with `dep`, which has a program of its name, and `shady`, which has one called `git`.
fn index(world: &World) -> Server {
    let mut files = Vec::new();
    for (name, program) in [("dep", "dep"), ("more", "more-tool"), ("shady", "git")] {
        let script = format!(
            r#"info={name}-1.0.dist-info; mkdir $info; echo 'def main(): print("{name} ran")' >{name}.py
            printf 'Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n' >$info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
            printf '[console_scripts]\n{program} = {name}:main\n' >$info/entry_points.txt
            touch $info/RECORD; {PYTHON} -m zipfile -c ~/built {name}.py $info"#
        );
        let file = format!("{name}-1.0-py3-none-any.whl");
        files.push((format!("/files/{file}"), built(world, &script)));
        let sum = &world.outside("sha256sum ~/built").ok()[..64];
        let link = format!(
            "<a href=\"/files/{file}#sha256={sum}\" data-upload-time=\"2020-01-01T00:00:00Z\">{file}</a>"
        );
        files.push((format!("/simple/{name}/"), link.into()));
    }
    let files: Vec<_> = files.iter().map(|(path, bytes)| (&**path, bytes.clone())).collect();
    host(world, "index.test", None, &files)
}

const PIP_CONF: &str =
    "[global]\nindex-url = https://index.test/simple\ndisable-pip-version-check = true\n";

#[test]
fn pip_installs_into_the_active_venv_but_shadows_no_command() {
    let world = world();
    with_pip(&world);
    let _index = index(&world);
    world.write("~/.config/pip/pip.conf", PIP_CONF);
    world
        .outside(&format!(
            "{PYTHON} -m venv --without-pip .venv; cp -r ~/.pyenv/lib/pip .venv/lib/*/site-packages"
        ))
        .ok();
    world.set_env("VIRTUAL_ENV", world.path(".venv"));
    world.prepend_path(".venv/bin");
    let pip = || world.jail(&["--profile", "pip"]);
    assert_eq!(pip().sh("python -m pip install -q dep; dep").ok(), "dep ran");
    pip().sh("python -m pip install -q shady").output().fails().says(&["shadow a command"]);
    let steps = [
        "write .venv/bin/activate x",
        "rename .venv/bin/dep .venv/bin/ssh",
        "rename .venv/bin .venv/old",
    ];
    crate::checks::refused(&world, "EACCES", &steps);
}

#[test]
fn pip_sees_the_users_packages_adds_its_own_and_keeps_its_safeguards() {
    let world = world();
    with_pip(&world);
    let _index = index(&world);
    let conf = format!("{PIP_CONF}break-system-packages = true\n");
    world.write("~/.config/pip/pip.conf", &conf);
    unjailed(&world).env("PIP_CERT", world.ca_file()).sh("pip install -q --user dep").ok();
    world.prepend_path("~/.local/bin");
    let pip = || world.jail(&["--profile", "pip"]);
    assert_eq!(pip().sh("pip install -q --user more; dep; more-tool").ok(), "dep ran\nmore ran");
    assert!(!world.exists("~/.local/bin/more-tool"));

    world.write("~/.config/pip/pip.conf", conf + "[install]\nrequire-hashes = true\n");
    pip().sh("pip install --user shady").output().fails().says(&["--require-hashes mode"]);
}

#[test]
fn a_uv_app_with_pre_commit_and_a_dotenv_is_installed_outside_and_extended_inside() {
    let world = world().with_git().with_jj();
    let _index = index(&world);
    let settings = "[[index]]\nurl = 'https://index.test/simple'\ndefault = true\n";
    world.write("~/.config/uv/uv.toml", settings);
    world.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['dep']\n");
    world.write(".gitignore", ".env\n.venv\n__pycache__\n");
    world.write(".env", "PORT=8000\nDATABASE_URL=postgres://app:canary@localhost/app\n");
    world.write(
        "test.py",
        "import os, dep\nassert os.environ['PORT'] == '8000' and os.environ['DATABASE_URL']\n",
    );
    let test = "uv run --env-file .env python test.py";
    let hook =
        format!("{{id: test, name: test, entry: {test}, language: system, pass_filenames: false}}");
    world.write(".pre-commit-config.yaml", format!("repos: [{{repo: local, hooks: [{hook}]}}]"));
    let outside =
        |script: &str| unjailed(&world).env("SSL_CERT_FILE", world.ca_file()).sh(script).ok();
    outside("uv sync; pre-commit install; git add -A; git commit -qm start");

    let claude = || world.jail(&["--profile", "claude"]);
    let output =
        claude().sh("uv add more; echo 'import more' >>test.py; git commit -qam more").output();
    let said: Vec<_> =
        output.exits(0).stderr.lines().filter(|it| it.starts_with("jail:")).collect();
    assert!(said.len() <= 4 && !said.concat().contains("refused"), "{output}");
    assert!(said[0].contains("DATABASE_URL"), "{output}");
    outside(&format!("uv sync --locked; {test}"));

    world.write("~/.config/uv/uv.toml", format!("exclude-newer = 2019-01-01\n{settings}"));
    claude().sh("uv pip install shady").output().fails().says(&["exclude-newer"]);
}

#[test]
fn poetry_installs_from_the_index_that_the_user_has_for_pip() {
    let world = world().with_python_program("poetry");
    let _index = index(&world);
    world.write("~/.config/pip/pip.conf", PIP_CONF);
    world.write("~/.config/pypoetry/config.toml", "[virtualenvs]\nin-project = true\n");
    let project = "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '^3.9'\ndep = '*'\n\
                   [[tool.poetry.source]]\nname = 'corp'\nurl = 'https://index.test/simple'\n";
    world.write("pyproject.toml", project);
    world.jail(&[]).args(["poetry", "install"]).ok();
    assert_eq!(world.outside(".venv/bin/dep").ok(), "dep ran");
}
