//! Reads a whole spool without changing it, for `hsp spool`.

use std::io::{self, ErrorKind};
use std::ops::Range;

use super::disk::Disk;
use super::{Ledger, SpoolFile, Survey, aside};
use crate::text;

#[derive(Debug, Default)]
pub struct Contents {
    pub bytes: u64,
    pub lost_samples: u64,
    pub damaged_bytes: u64,
    /// One line for each thing that is wrong.
    pub damage: Vec<String>,
}

/// Samples that one file should have held, and how it has failed.
struct Shortfall {
    missing: Vec<Range<u64>>,
    damaged_bytes: u64,
    cause: String,
}

impl Contents {
    /// Gives `visit` each undelivered message in order, then each set-aside one with the Core's
    /// answer. The inner error is that of `visit`.
    pub fn read<E>(
        disk: &dyn Disk,
        only_set_aside: bool,
        mut visit: impl FnMut(&[u8], Option<&str>) -> Result<(), E>,
    ) -> io::Result<Result<Self, E>> {
        let survey = Survey::of(disk)?;
        let mut contents = Self::default();
        let queue =
            if only_set_aside { Ok(()) } else { contents.read_queue(disk, &survey, &mut visit) };
        Ok(queue
            .and_then(|()| contents.read_set_aside(disk, &survey, &mut visit))
            .map(|()| contents))
    }

    fn read_queue<E>(
        &mut self,
        disk: &dyn Disk,
        survey: &Survey,
        visit: &mut impl FnMut(&[u8], Option<&str>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.damage.extend(survey.warnings());
        let (mut next, mut shortfalls) = (survey.ledger.acknowledged, Vec::new());
        let no_file = |missing| Shortfall {
            missing: vec![missing],
            damaged_bytes: 0,
            cause: "a file is missing".to_owned(),
        };
        for file in &survey.files {
            shortfalls.push(no_file(next..file.first));
            shortfalls.push(read_file(disk, file, next.max(file.first), visit)?);
            (next, self.bytes) = (next.max(file.end), self.bytes + file.bytes);
        }
        shortfalls.push(no_file(next..survey.ledger.written));

        // A running HSP has delivered and deleted files meanwhile.
        let ledger = Ledger::read(disk).ok().flatten();
        let delivered = ledger.map_or(0, |(ledger, _)| ledger.acknowledged);
        for Shortfall { missing, damaged_bytes, cause } in shortfalls {
            let lost = missing
                .iter()
                .map(|numbers| numbers.end.saturating_sub(numbers.start.max(delivered)));
            self.note(lost.sum(), damaged_bytes, &cause);
        }
        Ok(())
    }

    fn read_set_aside<E>(
        &mut self,
        disk: &dyn Disk,
        survey: &Survey,
        visit: &mut impl FnMut(&[u8], Option<&str>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (id, bytes) in &survey.set_aside {
            self.bytes += bytes;
            match aside::read(disk, *id) {
                Ok(aside::Content { message: Some(message), answer }) => {
                    visit(&message, Some(answer.as_deref().unwrap_or("the answer is damaged")))?;
                }
                Ok(_) => self.note(1, *bytes, &format!("the file {} is damaged", aside::name(*id))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    self.note(
                        1,
                        0,
                        &format!(
                            "cannot read the file {}: {}",
                            aside::name(*id),
                            text::cause(&error)
                        ),
                    );
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, lost: u64, damaged_bytes: u64, cause: &str) {
        if lost + damaged_bytes > 0 {
            self.lost_samples += lost;
            self.damaged_bytes += damaged_bytes;
            self.damage.push(format!("{} lost: {cause}", text::count(lost, "sample")));
        }
    }
}

/// From the sample `next` on.
fn read_file<E>(
    disk: &dyn Disk,
    file: &SpoolFile,
    mut next: u64,
    visit: &mut impl FnMut(&[u8], Option<&str>) -> Result<(), E>,
) -> Result<Shortfall, E> {
    let (mut missing, mut damaged_bytes) = (Vec::new(), 0);
    let mut records = disk.records(&file.name.to_string(), file.name.start());
    // A running HSP may be in the middle of appending a later record.
    while let Some(reader) = records.as_mut().ok().filter(|_| next < file.end) {
        match reader.next() {
            Ok(Some((index, message))) if (next..file.end).contains(&(file.first + index)) => {
                missing
                    .extend(Some(next..file.first + index).filter(|numbers| !numbers.is_empty()));
                next = file.first + index + 1;
                visit(message, None)?;
            }
            Ok(Some(_)) => {}
            Ok(None) => {
                damaged_bytes = reader.damaged_bytes;
                break;
            }
            Err(error) => {
                records = Err(error);
                break;
            }
        }
        damaged_bytes = reader.damaged_bytes;
    }
    missing.push(next..file.end);
    Ok(Shortfall {
        missing,
        damaged_bytes,
        cause: file.name.describe_damage(records.map(|_| damaged_bytes).as_ref().copied()),
    })
}
