//! Generated definitions, checked against the `protobuf` crate's own decoder and encoder, which
//! HSP uses for neither the constant fields nor a whole response.

use fastrand::Rng;
use protobuf::descriptor::FileDescriptorSet;
use protobuf::reflect::{FileDescriptor, MessageDescriptor, ReflectValueBox, RuntimeType};
use protobuf::{Message, MessageDyn};
use serde_json::{Value, json};

use super::{load, proto, request_with};
use crate::testing::{for_each_seed, random_bytes};
use crate::wire::Verdict;

const CODE_TYPES: [&str; 13] = [
    "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32",
    "sfixed64", "bool", "string", "Status",
];

/// Fields named `f0`, `f1` and so on, with random numbers, in random order.
fn fields(types: &[&str], syntax: &str, random: &mut Rng) -> String {
    let mut numbers = Vec::new();
    while numbers.len() < types.len() {
        let number = (random.u32(..1 << 29) >> random.u32(..29)).max(1);
        if !numbers.contains(&number) && !(19_000..20_000).contains(&number) {
            numbers.push(number);
        }
    }
    let mut lines =
        Vec::from_iter(types.iter().zip(numbers).enumerate().map(|(n, (kind, number))| {
            let label = if syntax == "proto2" || random.bool() { "optional" } else { "" };
            format!("{label} {kind} f{n} = {number};")
        }));
    random.shuffle(&mut lines);
    lines.concat()
}

fn some_types(first: &'static str, random: &mut Rng) -> Vec<&'static str> {
    let others = (0..random.usize(..6)).map(|_| random.choice(CODE_TYPES).unwrap());
    [first].into_iter().chain(others).collect()
}

/// A value for the field, in JSON and for the `protobuf` crate. Few, so that they repeat.
fn value(message: &MessageDescriptor, name: &str, random: &mut Rng) -> (Value, ReflectValueBox) {
    fn pick<T, const N: usize>(values: [T; N], random: &mut Rng) -> (Value, ReflectValueBox)
    where
        T: Clone + Into<Value> + Into<ReflectValueBox>,
    {
        let value = random.choice(values).unwrap();
        (value.clone().into(), value.into())
    }

    match message.field_by_name(name).unwrap().singular_runtime_type() {
        RuntimeType::I32 => pick([0, 1, -1, i32::MIN, i32::MAX], random),
        RuntimeType::I64 => pick([0, 1, -1, 1 << 32, i64::MIN], random),
        RuntimeType::U32 => pick([0, 1, u32::MAX], random),
        RuntimeType::U64 => pick([0, 1, 1 << 32, u64::MAX], random),
        RuntimeType::Bool => pick([false, true], random),
        RuntimeType::Enum(values) => {
            let value = random.choice(Vec::from_iter(values.values())).unwrap();
            (if random.bool() { json!(value.name()) } else { json!(value.value()) }, value.into())
        }
        _ => pick(["", "OK", "ok", " OK", "grün"].map(String::from), random),
    }
}

/// The messages `Request` and `Response`.
fn descriptors(text: &str) -> [MessageDescriptor; 2] {
    let directory = crate::testing::scratch_directory();
    std::fs::write(directory.path().join("core.proto"), text).unwrap();
    let mut compiler = protox::Compiler::new([directory.path()]).unwrap();
    let set = compiler.open_file("core.proto").unwrap().encode_file_descriptor_set();
    let mut file = FileDescriptorSet::parse_from_bytes(&set).unwrap().file.remove(0);
    // This crate's dynamic messages leave out a zero even in a field that proto3 marks `optional`.
    if file.message_type[1].field.iter().any(|f| f.name() == "f0" && f.proto3_optional()) {
        file.set_syntax("proto2".to_owned());
    }
    let file = FileDescriptor::new_dynamic(file, &[]).unwrap();
    ["Request", "Response"].map(|name| file.message_by_package_relative_name(name).unwrap())
}

fn get(message: &dyn MessageDyn, name: &str) -> ReflectValueBox {
    let field = message.descriptor_dyn().field_by_name(name).unwrap();
    field.get_singular_field_or_default(message).to_box()
}

/// Verifies: FR-28, FR-33
#[test]
fn protobufs_own_decoder_reads_back_every_request() {
    for_each_seed(300, |random| {
        let syntax = random.choice(["proto2", "proto3"]).unwrap();
        let types = some_types(random.choice(["bytes", "string"]).unwrap(), random);
        let text = proto(syntax, &fields(&types, syntax, random), "");
        let [request, _] = descriptors(&text);
        let names = (1..types.len()).map(|n| format!("f{n}"));
        let constants = Vec::from_iter(names.map(|name| (value(&request, &name, random), name)));
        let settings =
            Value::from_iter(constants.iter().map(|((json, _), name)| (name, json.clone())));
        let definition = load(&text, json!({ "data_field": "f0", "fields": settings })).unwrap();
        let data = String::from_iter((0..random.usize(2..40_000) >> random.u32(..12)).map(|_| 'ü'));

        let encoded = request_with(&definition, data.as_bytes());

        let decoded = request.parse_from_bytes(&encoded).unwrap();
        assert_eq!(encoded.len(), definition.request.envelope().request_len(data.len()));
        assert_eq!(decoded.unknown_fields_dyn().iter().count(), 0);
        let data: ReflectValueBox =
            if types[0] == "bytes" { data.into_bytes().into() } else { data.into() };
        assert_eq!(get(&*decoded, "f0"), data, "{text}");
        for ((_, expected), name) in constants {
            assert_eq!(get(&*decoded, &name), expected, "{name} in {text}");
        }
    });
}

/// Verifies: FR-28, US-2
#[test]
fn a_response_accepts_only_if_protobufs_own_decoder_reads_an_accepted_code() {
    for_each_seed(300, |random| {
        let syntax = random.choice(["proto2", "proto3"]).unwrap();
        let types = some_types(random.choice(CODE_TYPES).unwrap(), random);
        let text = proto(syntax, "optional bytes a = 1;", &fields(&types, syntax, random));
        let [_, response] = descriptors(&text);
        let (codes, accepted): (Vec<_>, Vec<_>) =
            (0..random.usize(1..3)).map(|_| value(&response, "f0", random)).unzip();
        let definition =
            load(&text, json!({ "code_field": "f0", "accepted_codes": codes })).unwrap();
        let accepts = |bytes: &[u8]| definition.response.verdict(bytes) == Ok(Verdict::Accepted);
        let decodes_as_accepted = |bytes: &[u8]| {
            let message = response.parse_from_bytes(bytes).ok()?;
            Some(accepted.contains(&get(&*message, "f0")))
        };

        for _ in 0..30 {
            let mut message = response.new_instance();
            for field in response.fields() {
                field.set_singular_field(&mut *message, value(&response, field.name(), random).1);
            }
            let mut bytes = message.write_to_bytes_dyn().unwrap();
            assert_eq!(accepts(&bytes), accepted.contains(&get(&*message, "f0")), "{text}");

            let start = random.usize(..=bytes.len());
            let end = (start + random.usize(..4)).min(bytes.len());
            bytes.splice(start..end, random_bytes(random, 3));
            assert!(!accepts(&bytes) || decodes_as_accepted(&bytes) != Some(false), "{bytes:?}");
        }
        for wanted in [true, false] {
            let example = definition.response.example(wanted);
            assert!(example.is_some() || !wanted);
            assert!(example.is_none_or(|bytes| decodes_as_accepted(&bytes) == Some(wanted)));
        }
    });
}
