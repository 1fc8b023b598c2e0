//! Looks at a running sandbox's processes from outside.

/// The processes of one sandbox.
#[derive(Debug, Clone, Copy)]
pub struct Processes(pub(super) u32);

impl Processes {
    /// The command of each one that has no child, and so is not merely waiting for another.
    pub fn innermost(self) -> Vec<Vec<String>> {
        // Any of them may end meanwhile.
        let read = |path| fs_err::read(path).unwrap_or_default();
        let (mut left, mut commands) = (vec![self.0], Vec::new());
        while let Some(pid) = left.pop() {
            let before = left.len();
            let threads = fs_err::read_dir(format!("/proc/{pid}/task")).into_iter();
            for thread in threads.flatten().flatten() {
                let children = read(thread.path().join("children"));
                let children = String::from_utf8_lossy(&children);
                left.extend(children.split(' ').filter_map(|it| it.parse::<u32>().ok()));
            }
            let line = read(format!("/proc/{pid}/cmdline").into());
            if left.len() == before && pid != self.0 && !line.is_empty() {
                let words = line.split(|byte| *byte == 0).filter(|it| !it.is_empty());
                commands.push(words.map(super::printable).collect());
            }
        }
        commands
    }
}
