//! Prints each name as the module and as the Hub spell it: `respell MODEL_TYPE CLASS NAME...`

use model_layouts::{Model, ModelType};

fn main() -> Result<(), &'static str> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model_type, class, names @ ..] = &*arguments else { return Err("usage: MODEL_TYPE CLASS NAME...") };
    let class = ModelType::named(model_type).ok_or("no such type")?.class(class).ok_or("no such class")?;
    let model = Model::new(class, |_| None).fitted_to(names.iter().map(String::as_str));
    for name in names {
        println!("{}\t{}", model.module_name(name), model.hub_name(name));
    }
    Ok(())
}
