//! Finds and reads the JUnit reports in a workspace.

use espalier_core::globs::Globs;
use espalier_exam::junit::{LARGEST_REPORT, Report};
use espalier_git::Lease;

/// The files that `patterns` name. In a folder, or by a wildcard, only XML files count.
pub fn reports(workspace: &Lease, patterns: &Globs) -> std::collections::BTreeSet<String> {
    let search = |pattern: &String| {
        let fixed: Vec<_> = pattern.split('/').take_while(|part| !part.contains(['*', '?', '{', '['])).collect();
        let depth = if pattern.contains("**") { 8 } else { (pattern.split('/').count() - fixed.len()).max(2) };
        workspace.files_at(&fixed.join("/"), depth)
    };
    let is_report =
        |path: &String| patterns.matches(path) && (path.ends_with(".xml") || patterns.patterns().contains(path));
    patterns.patterns().iter().flat_map(search).filter(is_report).collect()
}

pub fn read_reports(workspace: &Lease, patterns: &Globs) -> Result<std::sync::Arc<Report>, String> {
    let paths = reports(workspace, patterns);
    if paths.is_empty() {
        return Err(format!("it wrote no JUnit report at {}", patterns.patterns().join(" or ")));
    }
    let mut report = Report::default();
    for path in paths {
        let xml = workspace
            .read(&path, LARGEST_REPORT + 1)
            .filter(|xml| xml.len() as u64 <= LARGEST_REPORT)
            .ok_or_else(|| format!("its report {path} is not a plain file of at most {} MiB", LARGEST_REPORT >> 20))?;
        report.read(&xml).map_err(|why| format!("its report {path} cannot be read: {why}"))?;
    }
    Ok(report.into())
}
