//! URLs in place of paths. The server is that of `tensor-loader-remote`'s tests.

#[path = "../../../tensor-loader-remote/tests/it/server/mod.rs"]
#[allow(dead_code)]
mod server;

use std::path::Path;
use std::process::Command;

use self::server::uploads::Buckets;
use self::server::{Reply, Server, folder};
use crate::support::{Run, Scratch, command, fixture, inspect, run, vector};

fn serve_fixtures() -> Server {
    Server::new(|request| folder::answer(Path::new(&fixture("")), request))
}

/// The command, with `server` as its S3 and with none of this machine's settings.
fn against(server: &Server, arguments: &[&str]) -> Command {
    let mut command = command(arguments);
    // Windows opens no socket without this one.
    command.env_clear().envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    command.envs([
        ("AWS_ENDPOINT_URL", &*server.url),
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
    ]);
    command
}

#[test]
fn every_command_reads_a_url() {
    let (server, scratch) = (serve_fixtures(), Scratch::new());
    let remotely = |arguments: &[&str]| Run::of(&mut against(&server, arguments));
    let (url, path) = ("s3://torch/shards-bin", fixture("torch/shards-bin"));
    let tensors = &inspect(&path)["tensors"];
    assert_eq!(&remotely(&["inspect", "--json", "--sha256", url]).exits(0).json()["tensors"], tensors);
    let name = tensors[0]["name"].as_str().unwrap();
    assert_eq!(remotely(&["show", url, name]).exits(0).stdout, run(&["show", &path, name]).stdout);
    remotely(&["diff", url, &format!("{}/torch/shards-bin/", server.url)]).exits(0);
    remotely(&["scan", url]).exits(0).prints("clean");
    let target = scratch.path("model.safetensors");
    // The second replaces a file, and so looks whether that is its source.
    for _ in 0..2 {
        remotely(&["convert", url, &target, "--force"]).exits(0);
        run(&["diff", &path, &target]).exits(0);
    }
}

#[test]
fn replacing_a_target_costs_no_more_requests() {
    let (source, scratch) = (Scratch::new(), Scratch::new());
    let tensors: Vec<_> = (0..50).map(|index| vector(&format!("w{index}"), &[1f32; 4096])).collect();
    source.save("model.pt", &tensors);
    let root = source.path("");
    let server = Server::new(move |request| folder::answer(Path::new(&root), request));
    let arguments =
        ["convert", "--force", &format!("{}/model.pt", server.url), &scratch.path("new.safetensors")];
    let [first, second] = [(); 2].map(|()| {
        Run::of(&mut against(&server, &arguments)).exits(0);
        server.take_log().requests.len()
    });
    assert_eq!(first, second);
}

#[test]
fn a_target_can_be_a_bucket_and_no_other_url() {
    let (scratch, source) = (Scratch::new(), fixture("torch/mlp.pt"));
    let buckets = Buckets::new(Path::new(&scratch.path("")));
    let server = Server::new(move |request| buckets.answer(request));
    let convert = |target| Run::of(&mut against(&server, &["convert", &source, target]));
    convert("s3://torch/new.safetensors").exits(0).says("to s3://torch/new.safetensors");
    run(&["diff", &source, &scratch.path("torch/new.safetensors")]).exits(0);
    convert("s3://torch/new.safetensors").exits(1).says("--force");
    convert("hf://owner/name/").exits(1).says("s3://, gs:// or az://");
    assert!(!convert("s3://torch/new.safetensors?key=s3cr3t").exits(2).stderr.contains("s3cr3t"));
}

#[test]
fn no_output_quotes_a_signed_query() {
    let (server, refusing, scratch) =
        (serve_fixtures(), Server::new(|_| Reply::new(403, "")), Scratch::new());
    let target = scratch.path("model.safetensors");
    for (server, file) in
        [(&server, "torch/dill.pt"), (&server, "broken/cut-zip.pt"), (&refusing, "torch/mlp.pt")]
    {
        let url = &format!("{}/{file}?signature=s3cr3t", server.url);
        let other = &fixture("torch/mlp.pt");
        for arguments in [
            &["inspect", url][..],
            &["inspect", "--json", url],
            &["show", url, "absent"],
            &["scan", url],
            &["scan", "--json", url],
            &["diff", url, other],
            &["diff", "--json", other, url],
            &["convert", "--force", url, &target],
        ] {
            let Run { stdout, stderr, .. } = Run::of(&mut against(server, arguments));
            assert!(!(stdout + &stderr).contains("s3cr3t"), "{arguments:?}");
            assert!(!server.take_log().requests.is_empty(), "{arguments:?}: {stderr}");
        }
    }
}

#[test]
fn a_wait_is_announced() {
    let server = Server::new(|request| match request.number {
        1 => Reply::new(429, "").with("retry-after", "1"),
        _ => folder::answer(Path::new(&fixture("")), request),
    });
    Run::of(&mut against(&server, &["inspect", "s3://torch/mlp.pt"])).exits(0).says("waiting 1 s");
}

#[test]
fn a_bare_name_of_the_hub_gets_a_hint() {
    run(&["inspect", "some-lab/Model-3.1-8B"]).exits(1).says("hf://some-lab/Model-3.1-8B");
    for path in ["src/absent.pt", "./absent", "absent", "a/b/c"] {
        assert!(!run(&["inspect", path]).exits(1).stderr.contains("hf://"), "{path}");
    }
}

#[test]
fn a_proxy_is_used() {
    let server = serve_fixtures();
    let proxy = Server::new(|request| {
        let mut request = request.clone();
        request.target = format!("/{}", request.target.splitn(4, '/').last().unwrap());
        folder::answer(Path::new(&fixture("")), &request)
    });
    Run::of(against(&server, &["inspect", "s3://torch/mlp.pt"]).env("HTTP_PROXY", &proxy.url)).exits(0);
    assert!(server.take_log().requests.is_empty());
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_a_stalled_conversion_and_leaves_nothing() {
    use std::os::unix::process::ExitStatusExt;

    let (source, scratch) = (Scratch::new(), Scratch::new());
    source.save("model.safetensors", &[vector("w", &vec![1f32; 1 << 20])]);
    let (root, (stalled, stall)) = (source.path(""), std::sync::mpsc::channel());
    let server = Server::new(move |request| {
        let reply = folder::answer(Path::new(&root), request);
        if request.number == 1 {
            reply
        } else {
            stalled.send(()).map_or(reply, |()| Reply::new(0, "").ending(server::Ending::Mute))
        }
    });
    let url = format!("{}/model.safetensors", server.url);
    let mut converting = against(&server, &["convert", &url, &scratch.path("new.safetensors")]);
    let child = converting.stderr(std::process::Stdio::piped()).spawn().unwrap();
    stall.recv().unwrap();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(2));
    assert_eq!(scratch.names(), [""; 0]);
    // It did not sit out the stall, which ends in the same request being sent again.
    let ranges: Vec<_> =
        server.take_log().requests.into_iter().map(|request| request.headers["range"].clone()).collect();
    assert_eq!(ranges.iter().collect::<std::collections::HashSet<_>>().len(), ranges.len());
}
