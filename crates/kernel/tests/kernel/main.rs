mod accuracy;
mod operations;
mod rules;
mod single;
mod special_values;
