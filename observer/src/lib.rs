pub mod pem;
pub mod serve;
