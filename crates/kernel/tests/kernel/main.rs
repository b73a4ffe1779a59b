mod accuracy;
mod operations;
mod rules;
mod special_values;
