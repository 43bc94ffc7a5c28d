//! An HTTP server on loopback, which answers as a closure says. The command's tests use it too.

pub(crate) mod folder;
pub(crate) mod uploads;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// From 1 on.
    pub(crate) number: usize,
    pub(crate) method: String,
    /// The path and the query, as they were sent.
    pub(crate) target: String,
    /// By names in lower case.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Arc<Vec<u8>>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// Decoded, without slashes at its ends.
    pub(crate) fn path(&self) -> String {
        decoded(self.target.split('?').next().unwrap().trim_matches('/'))
    }

    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let mut pairs =
            self.target.split_once('?')?.1.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| decoded(&value.replace('+', " ")))
    }
}

fn decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(&piece.as_bytes()[2..]);
    }
    String::from_utf8(bytes).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Whole,
    /// The connection is closed half way through the body.
    Cut,
    /// Nothing follows the first half of the body.
    Stalled,
    /// Not even the headers are sent.
    Mute,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Vec<u8>,
    pub(crate) ending: Ending,
}

impl Reply {
    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), ending: Ending::Whole }
    }

    pub(crate) fn with(self, name: &'static str, value: impl Into<String>) -> Self {
        let mut reply = self.without(name);
        reply.headers.push((name, value.into()));
        reply
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self
    }

    pub(crate) fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) requests: Vec<Request>,
    /// Of all bodies.
    pub(crate) bytes: usize,
}

pub(crate) struct Server {
    /// Without a slash at its end.
    pub(crate) url: String,
    log: Arc<Mutex<Log>>,
}

impl Server {
    pub(crate) fn new(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let (answer, log) = (Arc::new(answer), server.log.clone());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let (answer, log) = (answer.clone(), log.clone());
                thread::spawn(move || serve(&connection, &*answer, &log));
            }
        });
        server
    }

    /// What happened since the last call. Requests are then numbered from 1 again.
    pub(crate) fn take_log(&self) -> Log {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

fn serve(mut connection: &TcpStream, answer: &dyn Fn(&Request) -> Reply, log: &Mutex<Log>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut input = BufReader::new(connection);
    loop {
        let lines: Vec<_> =
            input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some((first, headers)) = lines.split_first() else { return Ok(()) };
        let [method, target] = [0, 1].map(|word| first.split(' ').nth(word).unwrap_or_default().to_owned());
        let headers = headers.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let len = headers.get("content-length").map_or(0, |len| len.parse().unwrap());
        let mut body = vec![0; len];
        input.read_exact(&mut body)?;
        let body = Arc::new(body);
        let request = {
            let requests = &mut log.lock().unwrap().requests;
            requests.push(Request { number: requests.len() + 1, method, target, headers, body });
            requests[requests.len() - 1].clone()
        };
        let reply = answer(&request);
        if reply.ending != Ending::Mute {
            let headers: String =
                reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!(
                "HTTP/1.1 {} X\r\ncontent-length: {}\r\n{headers}\r\n",
                reply.status,
                reply.body.len()
            );
            let len = match reply.ending {
                _ if request.method == "HEAD" => 0,
                Ending::Whole => reply.body.len(),
                _ => reply.body.len() / 2,
            };
            log.lock().unwrap().bytes += len;
            connection.write_all(&[head.as_bytes(), &reply.body[..len]].concat())?;
        }
        match reply.ending {
            Ending::Whole => {}
            Ending::Cut => return Ok(()),
            // Until the client hangs up.
            Ending::Stalled | Ending::Mute => return io::copy(&mut input, &mut io::sink()).map(drop),
        }
    }
}
