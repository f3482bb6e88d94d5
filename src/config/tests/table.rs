//! Inventories as spreadsheets save them.

use serde_json::json;

use super::{urls, with_file};
use crate::config::Config;
use crate::testing::{for_each_seed, secs};

const PLANT: &str = "\
Gerätebestand Halle Süd;;;;;
Address;Mühlenweg 3;;;;
;;;;;
#; NAME ;IP-Address;Port;Linie;Notiz
1;Kühler Süd;10.0.0.1;8080;Straße 3;\"geprüft; \"\"gut\"\"
seit März\"
;;;;;
2;Förderband ; 10.0.0.2 ;;;
";

fn load(content: impl AsRef<[u8]>) -> Result<Config, String> {
    with_file("plant.csv", content, json!({ "http_polling.path": "/d" }))
}

/// Verifies: FR-9
#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let forms: [(&str, Vec<u8>); 7] = [
        ("a.csv", PLANT.into()),
        ("a.CSV", format!("\u{feff}{}", PLANT.replace('\n', "\r\n")).into()),
        ("a.csv", PLANT.replace('\n', "\r").into()),
        ("a.csv", PLANT.replace(';', ",").into()),
        ("a.csv", format!("sep=;\n{}", PLANT.trim_end()).into()),
        ("a.csv", encoding_rs::WINDOWS_1252.encode(PLANT).0.into()),
        ("a.Tsv", utf16(&PLANT.replace(';', "\t"))),
    ];
    for (name, content) in forms {
        let settings = json!({ "http_polling.path": "/d", "http_polling.columns.group": "linie" });
        let config = with_file(name, content, settings).unwrap();

        let endpoints = config.polling.endpoints.iter();
        assert_eq!(
            Vec::from_iter(endpoints.map(|endpoint| endpoint.title())),
            ["Kühler Süd (Straße 3, http://10.0.0.1:8080/d)", "Förderband (http://10.0.0.2/d)"]
        );
        assert_eq!(config.warnings, [""; 0]);
        let [note] = &config.notes[..] else { panic!("{:?}", config.notes) };
        assert!(
            note.starts_with("ignored columns: \"#\", \"Notiz\"; ") && note.contains("\"name\"")
        );
    }
}

/// Verifies: FR-9
#[test]
fn other_windows_code_pages_are_recognised() {
    for (encoding, name) in [
        (encoding_rs::WINDOWS_1250, "Čerpadlo chlazení říční vody"),
        (encoding_rs::WINDOWS_1251, "Насос охлаждения второй линии"),
        (encoding_rs::SHIFT_JIS, "第二ラインの冷却ポンプ"),
    ] {
        let config = load(encoding.encode(&format!("ip,name\r\n10.0.0.1,{name}\r\n")).0).unwrap();

        assert_eq!(config.polling.endpoints[0].name.as_deref(), Some(name));
    }
}

/// Verifies: FR-9
#[test]
fn cells_override_the_group_and_empty_ones_do_not() {
    let table = "url;Group;Enabled;Interval Seconds;timeout_seconds;Keep-Alive\n\
                 http://a/;g;;;;\nhttp://b/;g;YES;2,5;0,250;False\nhttp://c/;;0;1.5;1e1;1";
    let group = json!({ "g": { "enabled": false, "interval_seconds": 10 } });

    let config = with_file("t.csv", table, json!({ "http_polling.groups": group })).unwrap();

    let endpoints = config.polling.endpoints.iter();
    assert_eq!(
        Vec::from_iter(endpoints.map(|e| (e.enabled, e.interval, e.timeout, e.keep_alive))),
        [
            (false, secs(10.0), secs(30.0), true),
            (true, secs(2.5), secs(0.25), false),
            (false, secs(1.5), secs(10.0), true),
        ]
    );
}

/// Verifies: FR-9
#[test]
fn each_shape_of_table_gives_its_urls() {
    let cases: [(&str, &[&str]); 15] = [
        ("name,host\n# 1 press,plc-1\n# spare\n2,plc-2", &["http://plc-1/d", "http://plc-2/d"]),
        ("Address;Main Street 1\n\nDevice;IP\npress;10.0.0.1", &["http://10.0.0.1/d"]),
        ("host\nplc-1\nhost\n10.0.0.1", &["http://plc-1/d", "http://10.0.0.1/d"]),
        ("# of unit,ip\n1,10.0.0.1", &["http://10.0.0.1/d"]),
        ("http://a/diag;;;\nhttp://b/diag;;;\n", &["http://a/diag", "http://b/diag"]),
        (",http://a/x,\n,,\n,10.0.0.1,", &["http://a/x", "http://10.0.0.1/d"]),
        ("# name, url\nhttp://a/x # pump, hall 2\n#http://b/x", &["http://a/x"]),
        ("http://a/x?y=1,2,3;\n", &["http://a/x?y=1,2,3"]),
        ("\"http://a/x?y=1,2\"\n", &["http://a/x?y=1,2"]),
        ("URL\nhttp://a/x;;\nURL\nhttp://b/x;;", &["http://a/x", "http://b/x"]),
        (
            "host,port,path\na.b,81.0,x\na.b:82,82,/y\n::1,83,",
            &["http://a.b:81/x", "http://a.b:82/y", "http://[::1]:83/d"],
        ),
        (
            "url,ip,port\nhttp://a/x,10.0.0.1,81\n,10.0.0.2,82",
            &["http://a/x", "http://10.0.0.2:82/d"],
        ),
        ("address,port\nHTTP://a/x,81", &["HTTP://a:81/x"]),
        ("name,ip\n# hall 2\n#1 pump,\u{feff}10.0.0.1\u{a0}", &["http://10.0.0.1/d"]),
        (
            "hostname\npump\npress\nlocalhost",
            &["http://pump/d", "http://press/d", "http://localhost/d"],
        ),
    ];
    for (table, expected) in cases {
        let config = load(table).unwrap_or_else(|problem| panic!("{table}: {problem}"));

        assert_eq!((&urls(&config)[..], &config.warnings[..]), (expected, &[][..]), "{table}");
    }
}

/// Verifies: FR-9
#[test]
fn a_mapped_heading_loses_its_usual_meaning() {
    let table = "Hostname,IP,Name\npump,10.0.0.1,Siemens";

    let config = with_file("t.csv", table, json!({ "http_polling.columns.name": "hostname" }));

    assert_eq!(config.unwrap().polling.endpoints[0].title(), "pump (http://10.0.0.1)");
}

/// Verifies: FR-11
#[test]
fn a_table_with_one_mistake_gets_one_message() {
    for (table, expected) in [
        ("http://a/x,hunter2", "line 1: several columns and no header"),
        ("http://a/x;\n;http://b/x", "line 2: several columns and no header"),
        (
            "Plant;\n\nGerät;Adresse\nx;10.0.0.1",
            "line 3: no column has the heading \"url\", \"host\" or \"ip\"; found \"Gerät\", \"Adresse\"",
        ),
        ("Hostname,IP\na,10.0.0.1", "both \"Hostname\" and \"IP\" could be the host"),
        ("ip,name,Name\n10.0.0.1,a,b", "two columns have the heading \"name\""),
        ("10.0.0.1,a\nip,name\n10.0.0.2,b", "line 1: a device above the header"),
        ("ip,note\n10.0.0.1,\"5 inch\n10.0.0.2,x\n", "line 2: a quote opens here"),
        ("\"http://a/x\nhttp://b/x\n", "line 1: a quote opens here"),
        ("ip,interval_seconds\n10.0.0.1,2,5", "more cells than the header"),
        (
            "ip;interval_seconds\n10.0.0.1;3.600",
            "found \"3.600\"; allowed as interval_seconds: a number that cannot be read in two ways",
        ),
        ("ip;timeout_seconds\n10.0.0.1;5 s", "with no unit"),
        ("ip;timeout_seconds\n10.0.0.1;NaN", "from 0.001 to 86400"),
        ("ip;port\n10.0.0.1;80,5", "allowed as port"),
        ("ip;port\n10.0.0.1;0", "allowed as port"),
        ("ip;port\n10.0.0.1:81;82", "the port column gives another port"),
        ("url;path\nhttp://a/x;/y", "the path column gives another path"),
        (
            "ip;note;enabled\n10.0.0.1;\"a\nb\";1\n\n\n10.0.0.2;;ja",
            "line 6: found \"ja\"; allowed as enabled",
        ),
        ("ip\n10.0.0.010", "bad host"),
        ("ip\nme:hunter2@10.0.0.1", "no HTTP authentication"),
        ("ip;enabled\n10.0.0.1;1\n10.0.0.1;0", "the same URL as line 2; its settings differ"),
        ("ip;name\n;spare", "plant.csv: found 0 endpoints"),
    ] {
        let found = load(table).err().unwrap_or_else(|| panic!("{table} loads"));
        assert!(found.contains(expected) && found.lines().count() == 1, "{table}: {found}");
        assert!(!found.contains("hunter2"), "{found}");
    }
    let found = with_file("t.csv", "ip,Linie", json!({ "http_polling.columns.group": "Line" }));
    assert!(found.unwrap_err().contains("\"Line\" that http_polling.columns.group names"));
}

/// Verifies: FR-11
#[test]
fn a_mistake_in_every_row_is_reported_once_with_its_count_and_first_lines() {
    let rows = String::from_iter((0..600).map(|n| format!("10.0.0.1;{};x{n}\n", n + 1)));

    assert_eq!(
        load(format!("ip;port;enabled\n{rows}")).unwrap_err(),
        "http_polling.endpoints_file plant.csv, line 2: found \"x0\"; allowed as enabled: yes, true, \
         1, no, false or 0 (600 times: also line 3, line 4, line 5, line 6 and 595 more)"
    );
}

/// Verifies: FR-11
#[test]
fn a_doubtful_row_gets_a_warning() {
    for (row, endpoints, expected) in [
        ("10.0.0.1:80;a", 1, "the same URL as line 2; a repeated URL counts once"),
        ("10.0.0.1;b", 1, "with its first name and group; is the address right?"),
        (";spare", 1, "found a row with no address; it is not polled"),
        ("#N/A;spare", 1, "found a row with no address; it is not polled"),
        (
            "DHCP;b",
            2,
            "found \"DHCP\"; it is polled as a host name; if it is not one, clear the cell",
        ),
    ] {
        let config = load(format!("ip;name\n10.0.0.1;a\n{row}")).unwrap();

        let [warning] = &config.warnings[..] else { panic!("{row}: {:?}", config.warnings) };
        assert!(
            warning.contains("plant.csv, line 3: ") && warning.ends_with(expected),
            "{warning}"
        );
        assert_eq!(config.polling.endpoints.len(), endpoints);
    }
}

/// Verifies: FR-11, Arch-5
#[test]
fn no_inventory_causes_a_panic_or_an_unprintable_message() {
    let splinters =
        [";", ",", "\t", "\"", "\n", "\r", "#", " ", ":", "/", "[", "é", "\x1b", "://", "ip"];
    for_each_seed(500, |random| {
        let mut text = Vec::from_iter(PLANT.chars());
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=text.len());
            let end = (start + random.usize(..12)).min(text.len());
            text.splice(start..end, random.choice(splinters).unwrap().chars());
        }
        let name = random.choice(["a.csv", "a.txt"]).unwrap();

        let messages = match with_file(name, String::from_iter(text), json!({})) {
            Ok(config) => [config.warnings, config.notes].concat().concat(),
            Err(problems) => problems.replace('\n', ""),
        };
        assert!(!messages.contains(char::is_control), "{messages}");
    });
}
