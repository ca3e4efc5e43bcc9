//! How each scheduler names its jobs' cgroups, one row each. Ids are spelled as that scheduler's own commands take them.

use crate::model::Text;

/// System accounts have lower uids.
const FIRST_PERSONS_UID: u32 = 1000;

#[derive(Debug, PartialEq)]
pub enum Job {
    Id(Text),
    /// From Slurm 26.05.
    Sluid(Text),
    /// A unit of this user's systemd, who must be Flux's. Anyone else can name a unit so too.
    OfFlux {
        id: Text,
        manager: u32,
    },
}

/// One cgroup of a path, with those above and below it.
struct Place<'a> {
    above: &'a [&'a str],
    name: &'a str,
    below: Option<&'a str>,
}

struct Scheduler {
    /// Users may name cgroups of their own under their systemd, and could there claim any job.
    is_under_user: bool,
    job: fn(&Place) -> Option<Job>,
}

const SCHEDULERS: &[Scheduler] = &[
    Scheduler { is_under_user: false, job: slurm },
    Scheduler { is_under_user: false, job: pbs },
    Scheduler { is_under_user: false, job: lsf },
    Scheduler { is_under_user: false, job: spur },
    Scheduler { is_under_user: true, job: flux },
];

pub fn job_of(path: &[&str]) -> Option<Job> {
    (0..path.len()).find_map(|index| {
        let place = Place { above: &path[..index], name: path[index], below: path.get(index + 1).copied() };
        let is_under_user = place.above.iter().any(|name| name.starts_with("user@"));
        SCHEDULERS.iter().filter(|row| row.is_under_user == is_under_user).find_map(|row| (row.job)(&place))
    })
}

/// `passwd` is the text of that file.
pub fn is_flux_user(uid: u32, passwd: impl FnOnce() -> Option<String>) -> bool {
    let is_its_line = |line: &str| line.starts_with("flux:") && line.split(':').nth(2) == Some(&uid.to_string());
    uid < FIRST_PERSONS_UID || passwd().is_some_and(|text| text.lines().any(is_its_line))
}

pub fn job_number(text: &str) -> Option<Text> {
    text.parse::<u32>().ok().map(|number| number.to_string().into())
}

/// `slurm/uid_7/job_4711/step_0`, or `slurmstepd.scope/job_4711/step_0`.
fn slurm(place: &Place) -> Option<Job> {
    let is_slurms = |name: &&str| name.starts_with("slurm") || name.ends_with("slurmstepd.scope") || *name == "..";
    if !place.below.is_some_and(|next| next.starts_with("step_")) && !place.above.iter().any(is_slurms) {
        return None;
    }
    let is_sluid =
        |digits: &str| digits.len() == 13 && digits.bytes().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase());
    match place.name.strip_prefix("job_") {
        Some(number) => job_number(number).map(Job::Id),
        None => place.name.strip_prefix('s').is_some_and(is_sluid).then(|| Job::Sluid(place.name.into())),
    }
}

/// `PREFIX.service/jobid/123[4].server` on cgroup v1. On v2 it is `PREFIX.service/jobs/123.N`, where an N above 1 is a task.
fn pbs(place: &Place) -> Option<Job> {
    let [.., prefix, list] = *place.above else { return None };
    let name = place.name.replace("\\x5b", "[").replace("\\x5d", "]");
    let (id, rest) = name.split_once('.').unwrap_or((&name, ""));
    let id = match (list, rest.parse::<u32>()) {
        _ if !prefix.ends_with(".service") => return None,
        ("jobs", Ok(number @ 2..)) => format!("{id}[{}]", number - 1),
        ("jobs", _) if prefix.contains("pbs") => id.into(),
        ("jobid", _) => id.into(),
        _ => return None,
    };
    number_or_task(&id)
}

/// `lsf/CLUSTER/job.ID.PID.TIME`.
fn lsf(place: &Place) -> Option<Job> {
    let [.., "lsf", _] = *place.above else { return None };
    number_or_task(place.name.strip_prefix("job.")?.split('.').next()?)
}

/// `spur/job_ID`.
fn spur(place: &Place) -> Option<Job> {
    let [.., "spur"] = *place.above else { return None };
    job_number(place.name.strip_prefix("job_")?).map(Job::Id)
}

/// `user@UID.service/…/imp-shell-RANK-fBASE58.service`.
fn flux(place: &Place) -> Option<Job> {
    let manager =
        place.above.iter().find_map(|name| name.strip_prefix("user@")?.strip_suffix(".service")?.parse().ok())?;
    let (_, id) = place.name.strip_prefix("imp-shell-")?.strip_suffix(".service")?.split_once('-')?;
    let digits = id.strip_prefix('f')?;
    let is_id = (1..=11).contains(&digits.len()) && digits.bytes().all(|c| c.is_ascii_alphanumeric());
    is_id.then(|| Job::OfFlux { id: id.into(), manager })
}

/// `123`, or `123[4]`.
fn number_or_task(id: &str) -> Option<Job> {
    let (job, task) = id.strip_suffix(']').and_then(|id| id.split_once('[')).unwrap_or((id, "0"));
    [job, task].iter().all(|number| number.parse::<u64>().is_ok()).then(|| Job::Id(id.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_cgroup_gives_the_id_that_its_commands_take_and_a_user_can_claim_none() {
        let of = |path: &str| job_of(&path.split('/').collect::<Vec<_>>());
        for (path, id) in [
            ("/pbs_jobs.service/jobid/123.head1", "123"),
            ("/pbspro.service/jobid/123[4].head1.example", "123[4]"),
            ("/pbs_jobs.service/jobs/123.1/7", "123"),
            ("/pbs_jobs.service/jobs/123.5/7", "123[4]"),
            ("/lsf/east/job.88.4242.1700000000", "88"),
            ("/spur/job_9", "9"),
        ] {
            assert_eq!(of(path), Some(Job::Id(id.into())), "{path}");
            assert_eq!(of(&format!("/user.slice/user@1000.service{path}")), None, "{path}");
        }
        for path in ["/system.slice/pbs.service", "/ci.service/jobs/7", "/pbs_jobs.service/jobid/orphan", "/lsf/east"] {
            assert_eq!(of(path), None, "{path}");
        }
        let unit = "/user.slice/user-995.slice/user@995.service/app.slice/imp-shell-3-f2gLkP9a.service";
        assert_eq!(of(unit), Some(Job::OfFlux { id: "f2gLkP9a".into(), manager: 995 }));
        let passwd = || Some("ada:x:1000:1000::/:\nflux:x:1500:1500::/:\n".into());
        assert_eq!([995, 1000, 1500].map(|uid| is_flux_user(uid, passwd)), [true, false, true]);
    }
}
