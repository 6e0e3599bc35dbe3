use super::*;
use crate::system::source::{Finding, Severity};

const DEFAULT: &str = "DEFAULT.PFL";
const APP1: &str = "LAB_D01_app1";

/// The classic landscape, with lines appended to its files or to new ones.
fn checked(additions: &[(&str, &str)], overrides: &[&str]) -> Result<Checked, Vec<Finding>> {
    let mut files: Vec<(&str, String)> =
        BUNDLED[1].files.iter().map(|(name, text)| (*name, text.to_string())).collect();
    for (name, lines) in additions {
        match files.iter_mut().find(|(known, _)| known == name) {
            Some((_, text)) => *text += lines,
            None => files.push((name, lines.to_string())),
        }
    }
    let set =
        ProfileSet::from_files(Origin::Bundled("test"), "dir", files.iter().map(|(name, text)| (*name, text.as_str())));
    check(&set, &overrides.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>()).map_err(|findings| findings.0)
}

fn shown(checked: &Checked, instance: &str, name: &str) -> String {
    let row = checked.values.iter().find(|row| row.instance == instance && row.name == name).unwrap();
    format!("{} from {}", row.value, row.source)
}

#[test]
fn the_bundled_landscapes_have_no_findings() {
    for bundled in BUNDLED {
        assert_eq!(check(&ProfileSet::load(bundled.name.as_ref()).unwrap(), &[]).unwrap().findings, []);
    }
}

#[test]
fn the_command_line_beats_the_instance_beats_the_default_profile() {
    let files = [
        (DEFAULT, "enque/delay_max = 7\nenque/con_retries = 7\n"),
        (APP1, "enque/delay_max=8\nenque/con_retries=8\nrdisp/TRACE=\n"),
    ];
    let checked = checked(&files, &["enque/con_retries=9"]).unwrap();
    assert_eq!(shown(&checked, "D01", "enque/con_retries"), "9 from --set");
    assert_eq!(shown(&checked, "D01", "enque/delay_max"), "8 from LAB_D01_app1");
    assert_eq!(shown(&checked, "D02", "enque/delay_max"), "7 from DEFAULT.PFL");
    assert_eq!(shown(&checked, "D01", "rdisp/TRACE"), "1 from DEFAULT.PFL");
    assert_eq!(shown(&checked, "D01", "enque/con_timeout"), "5000 from default");
}

#[test]
fn substitutions_see_the_instance_and_their_own_files_locals() {
    let default = "_x = outer\na = $(_x) 80$$ $(rdisp/myname) %(CARGO_PKG_NAME) 5% $ $(nope)\n";
    let checked =
        checked(&[(DEFAULT, default), (APP1, "_x = 1\nb = $(_x)\n_x = $(b)2\nc = $(_x) $(DIR_INSTANCE)\n")], &[])
            .unwrap();
    assert_eq!(shown(&checked, "D01", "a"), "outer 8001 app1_LAB_01 enqlab 5% $ $(nope) from DEFAULT.PFL");
    assert_eq!(shown(&checked, "D01", "c"), "12 /usr/sap/LAB/D01 from LAB_D01_app1");
}

#[test]
fn what_real_profiles_contain_is_counted_in_one_line() {
    let real = "icm/server_port_0 = PROT=HTTP,PORT=80$$ # x\nempty =\njust words\nj2ee/instance[0] = 1\n\
                DIR_CT_RUN = $(DIR_EXE_ROOT)\\$(OS_UNICODE)\\NTI386\nrdisp/wp_no_spo = 1\nExecute_00 = local rm -rf $(_X)\n\
                SETENV_00 = LD_LIBRARY_PATH=$(DIR_LIBRARY):%(NO_SUCH_VARIABLE)";
    let checked = checked(&[(DEFAULT, real)], &[]).unwrap();
    let found: Vec<_> = checked.findings.iter().map(|finding| (finding.severity, &*finding.message)).collect();
    assert_eq!(found, [(Severity::Note, "7 parameters do not concern the lab")]);
    assert_eq!(shown(&checked, "D02", "icm/server_port_0"), "PROT=HTTP,PORT=8002 # x from DEFAULT.PFL");
}

#[test]
fn an_error_names_its_file_line_and_parameter() {
    for (file, line, expected) in [
        (APP1, "rdisp/wp_no_btc = two", "`two` is not a number"),
        (APP1, "rdisp/wp_no_btc = 2 # two", "only at the start of a line"),
        (APP1, "rdisp/wp_no_btc = -1", "not a number from 0 to 600"),
        (APP1, "rdisp/wp_no_btc = $(missing)", "$(missing) is not defined"),
        (APP1, "rdisp/wp_no_dia = 0", "at least one dialog"),
        (APP1, "rdisp/wp_no_dia = 600", "the limit is 600"),
        ("LAB_DVEBMGS00_ci", "rdisp/wp_no_dia = 596", "601 work processes"),
        (APP1, "a = $(a)", "cycle: a → a"),
        (APP1, "SAPLOCALHOST = $(rdisp/myname)", "cycle"),
        (APP1, "INSTANCE_NAME = ../../x00", "letters and two digits"),
        (APP1, "rdisp/enqname = app1_LAB_01", "but `ci_LAB_00` for DVEBMGS00"),
        (APP1, "SAPSYSTEMNAME = PRD", "but `LAB`"),
        ("LAB_D03_app3", "INSTANCE_NAME = D01", "two instances have the name D01"),
        ("LAB_D03_app1", "SAPSYSTEM = 01", "two instances have port 3201 on app1"),
        (DEFAULT, "rdisp/enqname = ci", "ci_LAB_00, app1_LAB_01, app2_LAB_02"),
        (DEFAULT, "rdisp/mshost = nowhere", "app1, app2, ci"),
        (DEFAULT, "rdisp/msserv_internal = 3200", "port 3200 on ci is used"),
        (DEFAULT, "enque/table_size = 64", "ambiguous"),
        (DEFAULT, "enque/table_size = 8KB", "at least 43KB"),
        (DEFAULT, "enque/table_size = 99999999999999999GB", "up to 16GB"),
        (DEFAULT, "enqlab/lock_history = maybe", "TRUE or FALSE"),
    ] {
        let error = checked(&[(file, line)], &[]).err().expect(line).remove(0);
        let place = error.place.as_ref().expect(line);
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!((place.file.as_str(), place.text.as_str()), (format!("dir/{file}").as_str(), line));
        assert_eq!(error.parameter.as_deref(), line.split(' ').next());
    }
}

#[test]
fn explosions_and_floods_are_refused() {
    let doubling: String = (0..40).map(|n| format!("a{n} = $(a{0})$(a{0})\n", n + 1)).collect::<String>() + "a40 = x\n";
    let deep: String = (0..5000).map(|n| format!("a{n} = $(a{})\n", n + 1)).collect();
    let wide = format!("big = {}\n", "x".repeat(8000))
        + (0..1000).map(|n| format!("a{n} = $(big)\n")).collect::<String>().as_str();
    let (long, many) = (format!("a = {}", "x".repeat(9000)), "a = 1\n".repeat(10_001));
    for (text, expected) in [
        (doubling, "8192 bytes"),
        (deep, "nested deeper"),
        (wide, "4 MB"),
        (long, "8192 bytes"),
        (many, "10000 parameters"),
    ] {
        let findings = checked(&[(DEFAULT, &text)], &[]).err().expect(expected);
        assert!(findings[0].message.contains(expected) && findings.len() <= 51, "{}", findings[0]);
    }
}

#[test]
fn substitutions_work_up_to_their_limits_and_no_further() {
    let deep =
        |depth| (0..depth).map(|n| format!("a{n} = $(a{})\n", n + 1)).collect::<String>() + &*format!("a{depth} = 1");
    let long = |bytes: usize| format!("a = {}\nb = $(a){}", "x".repeat(4096), "x".repeat(bytes - 4096));
    let passes = |text: String| checked(&[(DEFAULT, &text)], &[]).is_ok();
    assert_eq!([deep(50), deep(51), long(8192), long(8193)].map(passes), [true, false, true, false]);
}

#[test]
fn a_near_miss_is_a_warning_in_a_file_and_an_error_on_the_command_line() {
    for (slip, meant) in [
        ("rdisp/wp_no_dai", "rdisp/wp_no_dia"),
        ("enqueue/table_size", "enque/table_size"),
        ("rdisp/trace", "rdisp/TRACE"),
    ] {
        let setting = format!("{slip}=2");
        let warning = checked(&[(APP1, &setting)], &[]).unwrap().findings.remove(0);
        assert_eq!((warning.severity, warning.help), (Severity::Warning, Some(format!("did you mean `{meant}`?"))));
        assert!(checked(&[], &[&setting]).err().unwrap()[0].to_string().contains(meant));
    }
}

#[test]
fn sizes_and_switches_have_several_spellings() {
    for (size, kb) in [("4096", 4096), ("4MB", 4096), ("64kb", 64), ("1 GB", 1 << 20), ("256", 256)] {
        let checked = checked(&[], &[&format!("enque/table_size={size}"), "enqlab/lock_history=true"]).unwrap();
        let settings = &checked.landscape.enqueue_instance().settings;
        assert_eq!((settings.table_kb, settings.lock_history), (kb, true));
    }
}

#[test]
fn an_instance_is_found_by_any_unambiguous_name() {
    let landscape = checked(&[("LAB_D03_app1", "")], &[]).unwrap().landscape;
    assert_eq!(["d02", "app2_LAB_02", "APP2"].map(|name| landscape.find(name).unwrap().name.as_str()), ["D02"; 3]);
    assert!(landscape.find("app1").unwrap_err().0.contains("D01 on app1, D03 on app1"));
    assert_eq!(landscape.find("D03").unwrap().host, landscape.find("D01").unwrap().host);
}

#[test]
fn exactly_the_parameters_that_need_no_restart_can_be_changed() {
    let settings = checked(&[], &[]).unwrap().landscape.instances.remove(0).settings;
    for parameter in parameters::ALL {
        let is_dynamic = parameter.needs == parameters::Needs::Nothing;
        assert_eq!(settings.clone().change(parameter, 1).is_ok(), is_dynamic, "{}", parameter.name);
    }
}
