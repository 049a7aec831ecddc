//! Reports as runners and people save them.

use std::collections::HashSet;

use espalier_exam::junit::Report;

fn report(xml: &str) -> Result<Report, String> {
    let mut report = Report::default();
    report.read(xml.as_bytes()).map(|()| report)
}

#[test]
fn a_report_reads_the_same_however_it_was_saved() {
    let xml = "<?xml version=\"1.0\"?>\n<testsuites>\n<testsuite>\n<testcase classname=\"a\" name=\"&lt;ok&gt;\"/>
        <testcase name=\"retried\"><flakyFailure/><system-out><![CDATA[<failure/>]]></system-out></testcase>
        <testcase name=\"bad\"><error/><skipped/></testcase>
        <testcase name=\"off\"><skipped/></testcase><testcase name=\"also\" status=\"notrun\"/></testsuite></testsuites>";
    assert_eq!(report(xml).unwrap().to_string(), "2 passed, 1 failed, 2 skipped");
    assert_eq!(report(&format!("\u{feff}{}\r\n", xml.replace('\n', "\r\n"))), report(xml));
}

#[test]
fn a_report_that_is_cut_short_is_refused_and_a_huge_one_is_read() {
    assert!(report("<testsuite><testcase name='a'/>").is_err());
    assert!(report(&"<a>".repeat(100_000)).is_err());
    let cases: String = (0..20_000).map(|n| format!("<testcase name='t{n}'/>")).collect();
    let all = report(&format!("<testsuite>{cases}</testsuite>")).unwrap();
    assert_eq!(Report::default().against(&all, &HashSet::new()).gone.len(), 20_000);
}

#[test]
fn tests_that_share_a_name_are_counted() {
    let twice = report("<s><testcase name='a'/><testcase name='a'/></s>").unwrap();
    let once = report("<s><testcase name='a'/></s>").unwrap();
    assert_eq!(once.against(&twice, &HashSet::new()).fault().unwrap(), "1 test is gone: a");
    assert_eq!(twice.against(&once, &HashSet::new()).fault(), None);
}

#[test]
fn a_file_that_is_no_report_is_never_read_as_one_without_tests() {
    let utf16: Vec<_> = "\u{feff}<s><testcase name='a'/></s>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(Report::default().read(&utf16).unwrap_err().contains("not UTF-8"));
    for text in ["", "ok 1 - adds\n", r#"{"failure": "expected <1>"}"#] {
        assert!(report(text).unwrap_err().contains("not XML"), "{text}");
    }
    assert!(report("<s>\n<testcase>\n</s>").unwrap_err().ends_with("on line 3"));
}
