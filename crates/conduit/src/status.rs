//! CUDA's error codes. The driver and the runtime number them alike.

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
pub const NOT_INITIALIZED: i32 = 3;
pub const INVALID_PITCH: i32 = 12;
pub const INVALID_SYMBOL: i32 = 13;
pub const INVALID_DIRECTION: i32 = 21;
pub const MISSING_CONFIGURATION: i32 = 52;
pub const INVALID_DEVICE_FUNCTION: i32 = 98;
pub const NO_DEVICE: i32 = 100;
pub const INVALID_DEVICE: i32 = 101;
pub const INVALID_IMAGE: i32 = 200;
pub const INVALID_CONTEXT: i32 = 201;
pub const MAP_FAILED: i32 = 205;
pub const PEER_ACCESS_UNSUPPORTED: i32 = 217;
pub const FILE_NOT_FOUND: i32 = 301;
pub const INVALID_HANDLE: i32 = 400;
pub const NOT_FOUND: i32 = 500;
pub const OUT_OF_RESOURCES: i32 = 701;
pub const PEER_ACCESS_NOT_ENABLED: i32 = 705;
pub const ALREADY_REGISTERED: i32 = 712;
pub const NOT_REGISTERED: i32 = 713;
pub const COOPERATIVE_LAUNCH_TOO_LARGE: i32 = 720;
pub const NOT_SUPPORTED: i32 = 801;
pub const UNKNOWN: i32 = 999;
