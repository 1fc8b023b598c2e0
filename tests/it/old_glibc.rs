//! A target's `glibc`, on the real toolchain.

use crate::support::case::Case;

fn case() -> Case {
    let case = Case::gcc();
    case.configure("glibc = '2.28'\n");
    case
}

/// Each of these needs a later libstdc++ or C library than RHEL 8 has, when gcc 12 builds it plainly.
const MODERN: &str = r#"cat >a.cpp <<'END'
#include <condition_variable>
#include <filesystem>
#include <future>
#include <iostream>
#include <sstream>
int main() {
    auto size = std::async(std::launch::async, [] { return std::filesystem::file_size("/absent"); });
    std::condition_variable changed;
    std::mutex mutex;
    std::unique_lock held(mutex);
    changed.wait(held, [] { return true; });
    std::stringstream text;
    try { size.get(); } catch (const std::system_error &error) { text << error.code().value(); }
    std::cout << "caught " << text.view() << std::endl;
}
END
c++ -std=c++20 -pthread -c a.cpp
c++ -pthread a.o -o $out/a
"#;

#[test]
fn modern_code_runs_on_the_old_c_library_and_its_compiles_are_cached() {
    let case = case();
    case.build(&format!(
        "{MODERN}
         old=/usr/lib/old-glibc/x86_64-conda-linux-gnu/sysroot/lib64
         $old/ld-linux-x86-64.so.2 --library-path $old:/usr/lib/old-glibc/lib $out/a >$out/said
         objdump -p $out/a >$out/needs"
    ));
    assert_eq!(case.result("said"), "caught 2");
    let needs = case.result("needs");
    assert!(
        needs.contains("GLIBCXX_3.4.22") && needs.contains("libpthread.so.0"),
        "{needs}"
    );
    assert!(
        !needs.contains("GLIBCXX_3.4.3") && !needs.contains("old-glibc"),
        "{needs}"
    );
    case.build(MODERN);
    assert_eq!(case.misses().len(), 0, "{}", case.why());
}

#[test]
fn a_file_that_needs_more_is_refused_and_so_is_another_release() {
    let case = case();
    case.write("cp /usr/bin/ls $out");
    let build = || case.project.run(&["build", &case.name]);
    build().failed_with(&[
        "/ls needs ",
        "GLIBC_2.34, which a machine with glibc 2.28 lacks",
    ]);
    case.project.edit("specnix.toml", "2.28", "2.17");
    build().failed_with(&["expected `2.28`"]);
}
