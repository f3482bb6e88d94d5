fn main(){ let _e = grpcio::Environment::new(1);}
