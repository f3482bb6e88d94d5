//! The services and messages of a `.proto` file and its imports.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::UninterpretedOption;
use prost_reflect::{DescriptorPool, DynamicMessage, FileDescriptor, ReflectMessage, Value};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::text;

/// The compiler follows imports by recursion.
const MAX_FILES: usize = 200;
const MAX_ERROR_CHARS: usize = 500;

/// Reads a text file, or says why it cannot.
type ReadText = fn(&Path) -> Result<String, String>;

#[derive(Clone, Debug)]
pub struct Schema {
    pub(super) file: FileDescriptor,
    /// `None` for the built-in definition.
    pub(super) path: Option<PathBuf>,
}

impl Schema {
    /// `proto/collector.proto`, as `build.rs` has compiled it.
    pub fn built_in() -> Self {
        static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
            let descriptor = include_bytes!(concat!(env!("OUT_DIR"), "/collector.descriptor"));
            DescriptorPool::decode(descriptor.as_slice()).expect("build.rs wrote a descriptor")
        });
        Self::of(&POOL, None)
    }

    pub fn compile(path: &Path, read_text: ReadText) -> Result<Self, String> {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        let files =
            Files { path: path.to_owned(), name: name.clone(), read_text, opened: Cell::new(0) };
        let mut compiler = protox::Compiler::with_file_resolver(files);
        compiler.open_file(&name).map_err(|error| explain(&error, path))?;
        Ok(Self::of(&compiler.descriptor_pool(), Some(path.to_owned())))
    }

    fn of(pool: &DescriptorPool, path: Option<PathBuf>) -> Self {
        Self { file: pool.files().last().expect("a file comes after its imports"), path }
    }

    /// Changes when a message, a field or a method changes in any of the files.
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for file in self.file.parent_pool().file_descriptor_protos() {
            let mut file = file.clone();
            file.source_code_info = None;
            hasher.update(&file.encode_to_vec());
        }
        hasher.finalize()
    }

    /// The file's name, for messages.
    pub(super) fn name(&self) -> &str {
        if self.path.is_some() { self.file.name() } else { "the built-in definition" }
    }
}

/// Finds the configured file and its imports.
struct Files {
    path: PathBuf,
    name: String,
    read_text: ReadText,
    opened: Cell<usize>,
}

impl Files {
    /// An import is named from the top of its source tree, which is the file's directory or one
    /// above it. Files that were copied out of their tree lie side by side.
    fn find_import(&self, name: &str) -> Option<PathBuf> {
        let in_tree = self.path.ancestors().skip(1).map(|directory| directory.join(name));
        let beside = Path::new(name).file_name().map(|name| self.path.with_file_name(name));
        in_tree.chain(beside.filter(|beside| *beside != self.path)).find(|path| path.is_file())
    }
}

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(well_known) = GoogleFileResolver::new().open_file(name) {
            return Ok(well_known);
        }
        if self.opened.replace(self.opened.get() + 1) == MAX_FILES {
            let problem = format!("with its imports, it has over {MAX_FILES} files");
            return Err(protox::Error::new(problem));
        }
        let path = if name == self.name { Some(self.path.clone()) } else { self.find_import(name) };
        let path = path.ok_or_else(|| protox::Error::file_not_found(name))?;
        let text = (self.read_text)(&path).map_err(protox::Error::new)?;
        let parsed = File::from_source(name, &text)?;
        let mut descriptor = parsed.file_descriptor_proto().transcode_to_dynamic();
        drop_custom_options(&mut descriptor);
        Ok(File::from_file_descriptor_proto(descriptor.transcode_to().map_err(protox::Error::new)?))
    }
}

/// They never change the bytes on the wire, and the compiler would follow their nesting without
/// a limit, until the stack overflows.
fn drop_custom_options(descriptor: &mut DynamicMessage) {
    let is_plain = |option: &Value| {
        let option = option.as_message().and_then(|o| o.transcode_to::<UninterpretedOption>().ok());
        option.is_some_and(|option| {
            option.aggregate_value.is_none() && matches!(&*option.name, [one] if !one.is_extension)
        })
    };
    for (field, value) in descriptor.fields_mut() {
        match value {
            Value::List(options) if field.name() == "uninterpreted_option" => {
                options.retain(is_plain)
            }
            Value::List(parts) => {
                parts.iter_mut().filter_map(Value::as_message_mut).for_each(drop_custom_options);
            }
            Value::Message(part) => drop_custom_options(part),
            _ => {}
        }
    }
}

fn explain(error: &protox::Error, path: &Path) -> String {
    let short = |problem: String| text::shorten(&problem, MAX_ERROR_CHARS);
    match error.file() {
        None => error.to_string(),
        Some(file) if error.is_file_not_found() => {
            let (problem, directory) = (format!("{file}: {error}"), path.with_file_name(""));
            format!("{}; copy that file into {}", short(problem), directory.display())
        }
        // Only the debug form has the file, the line and the column.
        Some(_) => format!(
            "{}; allowed: the proto2 or proto3 file that the Core was built from",
            short(format!("{error:?}"))
        ),
    }
}
