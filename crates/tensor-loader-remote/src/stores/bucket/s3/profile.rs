//! The profiles in `~/.aws`, with the precedence that botocore gives them.

use ini::Ini;

use crate::ini_file;
use crate::net::Fault;
use crate::variables::Variables;

pub(super) struct Profiles {
    credentials: Ini,
    config: Ini,
}

#[derive(Clone, Copy)]
pub(super) struct Profile<'p> {
    pub(super) name: &'p str,
    all: &'p Profiles,
}

/// The settings under `[kind name]`, in order.
fn section<'f>(file: &'f Ini, kind: &str, name: &str) -> Option<Vec<(&'f str, &'f str)>> {
    let is_wanted = |title: &str| {
        let titled = title.strip_prefix(kind).map(|rest| rest.trim().trim_matches(['"', '\'']));
        titled == Some(name) || (kind, name, title) == ("profile", "default", "default")
    };
    let mut found = file.iter().filter(|(title, _)| title.is_some_and(is_wanted)).peekable();
    found.peek()?;
    Some(found.flat_map(|(_, settings)| settings.iter()).collect())
}

fn value<'f>(settings: impl IntoIterator<Item = (&'f str, &'f str)>, key: &str) -> Option<&'f str> {
    let mut settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
    settings.find(|(found, _)| found.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

impl Profiles {
    pub(super) fn read(variables: &Variables) -> Result<Self, Fault> {
        let read =
            |name, default| ini_file::read(variables.path(name).or_else(|| variables.in_home(default)));
        Ok(Self {
            credentials: read("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?,
            config: read("AWS_CONFIG_FILE", ".aws/config")?,
        })
    }

    /// Only the default one may be absent.
    pub(super) fn get<'p>(&'p self, name: &'p str) -> Result<Profile<'p>, Fault> {
        let profile = Profile { name, all: self };
        if name != "default" && profile.in_credentials().or_else(|| profile.in_config()).is_none() {
            return Err(profile.fault("is in neither the config nor the credentials file"));
        }
        Ok(profile)
    }

    pub(super) fn chosen<'p>(&'p self, variables: &'p Variables) -> Result<Profile<'p>, Fault> {
        self.get(variables.get("AWS_PROFILE").unwrap_or("default"))
    }
}

impl<'p> Profile<'p> {
    fn in_credentials(self) -> Option<Vec<(&'p str, &'p str)>> {
        section(&self.all.credentials, "", self.name)
    }

    fn in_config(self) -> Option<Vec<(&'p str, &'p str)>> {
        section(&self.all.config, "profile", self.name)
    }

    pub(super) fn get(self, key: &str) -> Option<&'p str> {
        value(self.in_credentials().into_iter().chain(self.in_config()).flatten(), key)
    }

    /// The key's ID, its secret and its session's token, from the credentials file and from the config. Half a
    /// pair from each file would sign nothing.
    pub(super) fn keys(self) -> [[Option<&'p str>; 3]; 2] {
        [self.in_credentials(), self.in_config()].map(|settings| {
            let get = |key| value(settings.iter().flatten().copied(), key);
            let token = get("aws_security_token").or_else(|| get("aws_session_token"));
            [get("aws_access_key_id"), get("aws_secret_access_key"), token]
        })
    }

    pub(super) fn other(self, name: &'p str) -> Result<Self, Fault> {
        self.all.get(name)
    }

    /// Where requests to `service`, such as `s3` or `sts`, go if not to Amazon.
    pub(super) fn endpoint(self, service: &str, variables: &Variables) -> Result<Option<String>, Fault> {
        let is_ignored = variables.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
        let is_ignored = is_ignored.or_else(|| self.get("ignore_configured_endpoint_urls"));
        if is_ignored.is_some_and(|word| word.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let own_variable = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
        let endpoint = match variables.first(&[&own_variable, "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]) {
            Some(endpoint) => Some(endpoint),
            None => {
                let nested = format!("{service}.endpoint_url");
                // botocore ignores the last of these, but whoever wrote it does not mean Amazon.
                self.in_services(&nested)?.or_else(|| self.get("endpoint_url")).or_else(|| self.get(&nested))
            }
        };
        Ok(endpoint.map(str::to_owned))
    }

    fn in_services(self, key: &str) -> Result<Option<&'p str>, Fault> {
        let Some(name) = self.get("services") else { return Ok(None) };
        let settings = section(&self.all.config, "services", name)
            .ok_or_else(|| self.fault(format_args!("names the services {name:?}, which the config lacks")))?;
        Ok(value(settings, key))
    }

    pub(super) fn fault(self, what: impl std::fmt::Display) -> Fault {
        Fault::invalid(format_args!("the AWS profile {:?} {what}", self.name))
    }
}
