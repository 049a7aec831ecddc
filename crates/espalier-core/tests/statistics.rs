//! The statistics of `eval`, against published values and in seeded simulations.

use espalier_core::eval::compare::{Conclusion, Scores, compare, holm, sign_flip_test, winner};
use espalier_core::eval::interval::{self, Tally};
use fastrand::Rng;

const EXPERIMENTS: u32 = 2000;

fn tally(passed: u32, trials: u32) -> Tally {
    Tally { passed, trials, withdrawn: 0 }
}

fn named(variants: &[Vec<Tally>]) -> Vec<Scores> {
    variants.iter().enumerate().map(|(at, cases)| (format!("v{at}"), cases.clone())).collect()
}

/// R. G. Newcombe, "Two-sided confidence intervals for the single proportion: comparison of seven
/// methods", Statistics in Medicine 17 (1998), 857-872: the worked examples, by method 3.
/// SciPy 1.17 gives the same, from `binomtest(k, n).proportion_ci(method="wilson")`.
#[test]
fn intervals_match_newcombes() {
    for (passed, cases, published) in
        [(81, 263, "0.2553 0.3662"), (15, 148, "0.0624 0.1605"), (0, 20, "0.0000 0.1611"), (1, 29, "0.0061 0.1718")]
    {
        let [low, high] = interval::of_cases(&(0..cases).map(|at| tally((at < passed).into(), 1)).collect::<Vec<_>>());
        assert_eq!(format!("{low:.4} {high:.4}"), published, "{passed} of {cases}");
    }
}

/// R. A. Fisher, The Design of Experiments (1935), section 21: of the 32,768 ways to sign the
/// differences between Darwin's pairs of maize plants, 1,726 give a sum as far from zero as his.
/// SciPy 1.17's `permutation_test` counts the same.
#[test]
fn the_paired_test_matches_fishers() {
    let darwin = [49, -67, 8, 16, 6, 23, 28, 41, 14, 29, 56, 24, 75, 60, -48];
    assert_eq!(sign_flip_test(&darwin) * 32768.0, 1726.0);
}

#[test]
fn the_normal_curve_takes_over_smoothly_from_counting() {
    let leading_by_64 =
        |count: usize| (0..count).map(|at| if at < count / 2 + 32 { 1 } else { -1 }).collect::<Vec<_>>();
    let (counted, estimated) = (sign_flip_test(&leading_by_64(1000)), sign_flip_test(&leading_by_64(1002)));
    assert!((counted - estimated).abs() < 0.001, "{counted} and {estimated}");
}

#[test]
fn holms_adjustment_keeps_the_order() {
    assert_eq!(holm(&[0.25, 0.0625, 0.1875]), [0.375, 0.1875, 0.375]);
}

#[test]
fn repeating_a_case_that_always_ends_the_same_way_adds_nothing() {
    let cases = |trials| [vec![tally(trials, trials); 6], vec![tally(0, trials); 4]].concat();
    assert_eq!(interval::of_cases(&cases(50)), interval::of_cases(&cases(1)));

    let sweep = |cases| compare(&named(&[vec![tally(50, 50); cases], vec![tally(0, 50); cases]]))[0].conclusion;
    assert_eq!(sweep(1), Conclusion::CannotTell { more_cases: 5, gap: 1.0 });
    assert_eq!(sweep(5), Conclusion::CannotTell { more_cases: 1, gap: 1.0 });
    assert_eq!(sweep(6), Conclusion::Better);
}

#[test]
fn withdrawing_from_trials_that_would_fail_wins_nothing() {
    let (shy, plain) = (vec![Tally { passed: 1, trials: 1, withdrawn: 2 }; 20], vec![tally(1, 3); 20]);
    assert_eq!(compare(&named(&[shy, plain]))[0].conclusion, Conclusion::TooManyWithdrawn);
}

#[test]
fn with_nothing_to_compare_there_is_still_an_answer() {
    for cases in [vec![], vec![tally(0, 0)], vec![tally(3, 3); 30], vec![tally(0, 3); 5000]] {
        let comparisons = compare(&named(&[cases.clone(), cases]));
        let Conclusion::CannotTell { more_cases, gap } = comparisons[0].conclusion else { panic!("{comparisons:?}") };
        assert!(more_cases > 0 && gap > 0.0 && comparisons[0].difference == 0.0, "{comparisons:?}");
    }
}

/// Draws one case's chance of passing under each variant.
type Chances<'a> = &'a dyn Fn(&mut Rng) -> Vec<f64>;

fn experiment(rng: &mut Rng, cases: usize, trials: u32, chances: Chances) -> Vec<Scores> {
    let mut variants = Vec::new();
    for _ in 0..cases {
        let chances = chances(rng);
        variants.resize(chances.len(), Vec::new());
        for (variant, chance) in variants.iter_mut().zip(chances) {
            variant.push(tally((0..trials).filter(|_| rng.f64() < chance).count() as u32, trials));
        }
    }
    named(&variants)
}

fn share(what: &str, mut happens: impl FnMut(&mut Rng) -> bool) -> f64 {
    let mut rng = Rng::with_seed(1);
    let share = (0..EXPERIMENTS).filter(|_| happens(&mut rng)).count() as f64 / f64::from(EXPERIMENTS);
    println!("{what}: {:.1}%", share * 100.0);
    share
}

/// Most cases are nearly always passed or nearly never.
fn mixed(rng: &mut Rng) -> f64 {
    (rng.f64() * std::f64::consts::FRAC_PI_2).sin().powi(2)
}

#[test]
fn luck_seldom_makes_a_variant_better() {
    for (variants, cases, trials) in [(2, 30, 3), (2, 8, 10), (2, 100, 1), (2, 100, 5), (3, 30, 3), (5, 30, 3)] {
        let identical = |rng: &mut Rng| vec![mixed(rng); variants];
        // Equal on the whole, but each has cases that suit it. A test that pools trials fails this.
        let suited = |rng: &mut Rng| (0..variants).map(|_| mixed(rng)).collect();
        for (kind, chances) in [("identical", &identical as Chances), ("equally good", &suited)] {
            let what = format!("a false `better` among {variants} {kind} variants, {cases} cases, {trials} trials");
            let wrong = share(&what, |rng| {
                compare(&experiment(rng, cases, trials, chances)).iter().any(|it| it.conclusion == Conclusion::Better)
            });
            assert!(wrong <= 0.055, "{what}: {wrong}");
        }
    }
}

#[test]
fn eighty_percent_beats_fifty_on_thirty_cases_of_three_trials() {
    // For a uniform `u`, the mean of `u` is 0.5, and that of its fourth root is 0.8.
    let uneven = |rng: &mut Rng| {
        let ease = rng.f64();
        vec![ease, ease.powf(0.25)]
    };
    for (kind, chances) in [("even", &(|_: &mut Rng| vec![0.5, 0.8]) as Chances), ("mixed", &uneven)] {
        let what = format!("80% found better than 50%, on cases of {kind} difficulty");
        let found = share(&what, |rng| winner(&compare(&experiment(rng, 30, 3, chances))).as_deref() == Some("v1"));
        assert!(found >= 0.9, "{what}: {found}");
    }
}

#[test]
fn intervals_hold_the_true_rate_when_cases_differ_in_difficulty() {
    for (cases, trials) in [(30, 3), (10, 10)] {
        let what = format!("intervals that hold the true rate, {cases} cases, {trials} trials");
        let held = share(&what, |rng| {
            let [low, high] = interval::of_cases(&experiment(rng, cases, trials, &|rng| vec![mixed(rng)])[0].1);
            (low..=high).contains(&0.5)
        });
        assert!((0.935..0.98).contains(&held), "{what}: {held}");
    }
}

#[test]
fn the_cases_that_are_asked_for_usually_find_the_gap() {
    let chances = |_: &mut Rng| vec![0.5, 0.7];
    let mut rng = Rng::with_seed(2);
    let mut asked = Vec::new();
    while asked.len() < 21 {
        if let Conclusion::CannotTell { more_cases, gap } =
            compare(&experiment(&mut rng, 10, 3, &chances))[0].conclusion
            && (gap - 0.2).abs() < 0.01
        {
            asked.push(10 + more_cases as usize);
        }
    }
    asked.sort_unstable();
    let what = format!("20 points found with the {} cases that were asked for", asked[10]);
    let found = share(&what, |rng| winner(&compare(&experiment(rng, asked[10], 3, &chances))).is_some());
    assert!((0.65..0.9).contains(&found), "{what}: {found}");
}
