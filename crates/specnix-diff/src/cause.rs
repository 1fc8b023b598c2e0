//! Why two things differ, and what fixes it.

use serde::{Deserialize, Serialize};

/// The cause of a difference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// None that specnix knows.
    Unknown,
    /// A file is damaged or past a limit, so its inside was not compared.
    Unreadable,
    /// A date or a time.
    Date,
    /// The folder that the build ran in.
    BuildPath,
    /// nvcc's process id.
    NvccTemporaryName,
    /// Clang's id of a HIP compilation unit.
    HipUnitId,
    /// The order of an archive's members, of linked objects or of a text's lines.
    MemberOrder,
    /// The order of GPU kernels, or of the images that hold them.
    KernelOrder,
    /// Only the build id, or the checksum of the debug file.
    BuildId,
    /// The owner that an archive records.
    Owner,
    /// Permissions.
    Mode,
    /// A link's target.
    Link,
    /// One is a file, say, and the other a folder.
    Kind,
    /// A file, section, architecture or kernel is on one side only.
    Missing,
    /// The same bytes are compressed in another way.
    Compression,
}

impl Cause {
    /// A few words that name it.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Unknown => "unknown cause",
            Self::Unreadable => "cannot be opened",
            Self::Date => "a date",
            Self::BuildPath => "a build path",
            Self::NvccTemporaryName => "nvcc's temporary names",
            Self::HipUnitId => "a HIP unit id",
            Self::MemberOrder => "member order",
            Self::KernelOrder => "same kernels, different order",
            Self::BuildId => "only the build id",
            Self::Owner => "the owner",
            Self::Mode => "permissions",
            Self::Link => "a link's target",
            Self::Kind => "another kind of file",
            Self::Missing => "on one side only",
            Self::Compression => "only the compression",
        }
    }

    /// What to change so that two builds agree, where that is known.
    pub fn fix(self) -> Option<&'static str> {
        Some(match self {
            Self::Unknown | Self::Link | Self::Kind | Self::Missing => return None,
            Self::Unreadable => "get the file again, or unpack it and compare the parts",
            Self::Date => {
                "take the time from SOURCE_DATE_EPOCH, or leave it out: `date -u -d \
                 @$SOURCE_DATE_EPOCH`, `tar --mtime=@$SOURCE_DATE_EPOCH`, `ar D`, `gzip -n`"
            }
            Self::BuildPath => {
                "compile with `-ffile-prefix-map=$PWD=.` and write no absolute path into the \
                 output; nvcc also hashes the path into internal names, which only a fixed build \
                 path fixes"
            }
            Self::NvccTemporaryName => {
                "call nvcc by its usual name, so that specnix's wrapper fixes its process id; \
                 elsewhere pass `--objdir-as-tempdir`, and from CUDA 12.9 also `--frandom-seed`"
            }
            Self::HipUnitId => {
                "pass `-cuid=NAME`, with a name that is unique to the source file and holds no \
                 absolute path"
            }
            Self::MemberOrder => {
                "sort the list that is archived, linked or written: `LC_ALL=C sort`, `tar \
                 --sort=name`, Python's `sorted()`"
            }
            Self::KernelOrder => {
                "sort the inputs of the linker or the generator, and the list of architectures; \
                 a Python set follows PYTHONHASHSEED, and a listing follows the file system"
            }
            Self::BuildId => {
                "link with `-Wl,--build-id=sha1`, not `uuid`; if it is a hash already, the cause \
                 was stripped, so compare the debug files"
            }
            Self::Owner => "record no owner: `tar --owner=0 --group=0 --numeric-owner`, `ar D`",
            Self::Mode => "set modes with `install -m`, or fix the umask",
            Self::Compression => {
                "use one version of the compressor, with a fixed level and number of threads"
            }
        })
    }

    /// Whether it is told by a mark in a string, which may stand in many places of one file.
    pub(super) fn is_mark(self) -> bool {
        matches!(
            self,
            Self::Date | Self::BuildPath | Self::NvccTemporaryName | Self::HipUnitId
        )
    }
}
