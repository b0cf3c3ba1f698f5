-- The statistical tests behind an audit. They read no table.
-- Those of the library MAPIE would not serve, because they need a sample of fixed size.

-- One list ------------------------------------------------------------------------------------------------------------
--
-- Pairs are drawn from a list at random, without replacement. The test tries to refute the claim that at least
-- `too_many` of the listed pairs are wrong. It keeps one number, the evidence against that claim, which starts at 1.
--
-- Before each draw, the claim implies that the chance of a wrong pair is at least some m. The test bets that it is m /
-- 2: a wrong pair halves the evidence, and a right one multiplies it by (1 - m / 2) / (1 - m). If the claim is true,
-- the evidence is not expected to grow (it is a supermartingale). By Ville's inequality it then ever reaches 20 with a
-- chance of 5% at most, however long the drawing goes on. So 20 refutes the claim at 95% confidence. See "Estimating
-- means of bounded random variables by betting", Waudby-Smith and Ramdas, 2024.
--
-- Where several lists are the `parts` of one batch, each needs that many times 20. The 5% then covers them all.

-- `refuted_at` is the number of answers after which the evidence was enough, or null. `evidence` is its last value.
create or replace function tagrel._weigh_answers(
    answers boolean[], pairs integer, too_many integer, parts integer default 1,
    out refuted_at integer, out evidence double precision
) language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    is_right boolean;
    undrawn integer := pairs;
    wrong_left integer := too_many;
begin
    evidence := 1;
    foreach is_right in array answers loop
        if not is_right then
            evidence := greatest(evidence / 2, 1e-300);  -- or it would underflow
            wrong_left := greatest(wrong_left - 1, 0);
        elsif wrong_left < undrawn then
            evidence := evidence * (undrawn - wrong_left / 2::float8) / (undrawn - wrong_left);
        else
            evidence := 'infinity';  -- the claim says that all the remaining pairs are wrong
        end if;
        undrawn := undrawn - 1;
        if evidence >= 20 * parts then
            refuted_at := pairs - undrawn;
            return;
        end if;
    end loop;
end $$;

-- The highest precision of the whole list that the answers prove. A claim of more wrong pairs is always easier to
-- refute, so a bisection finds the smallest number of wrong pairs that is refuted.
create or replace function tagrel._proven_precision(answers boolean[], pairs integer, parts integer default 1)
returns real language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    possible integer := 0;
    ruled_out integer := pairs + 1;
    middle integer;
begin
    while ruled_out > possible + 1 loop
        middle := (possible + ruled_out) / 2;
        if (tagrel._weigh_answers(answers, pairs, middle, parts)).refuted_at is not null then
            ruled_out := middle;
        else
            possible := middle;
        end if;
    end loop;
    return 1 - possible / pairs::float8;
end $$;

-- A run of rounds -----------------------------------------------------------------------------------------------------
--
-- A standing audit checks a few pairs of each round, which are too few to prove anything of that round. This test adds
-- them up. It bounds U, the number of wrong pairs in all the rounds so far that no check has found. It assumes nothing
-- about how the rounds resemble each other, so images and models may change in any way between them.
--
-- A round has n checks among N pairs. A bet of size c stakes the share s = c N / n of its capital on each check. It
-- loses that share to a wrong pair, and is divided by 1 - s m after every check, where m is the true chance of a wrong
-- pair. That is a fair game, so the capital ever reaches 20 with a chance of 5% at most. Since m is at least the
-- round's U / N, the capital is at least exp(c U) times the product of 1 - s over the wrong checks. So any U for which
-- that reaches 20 is refuted, at every moment at once.
--
-- Large bets prove something of a short run, and small ones prove most of a long one. The capital is therefore shared
-- equally among 24 sizes. A bet that would have to stake more than it has is out for good.
create or replace function tagrel._bet_sizes() returns double precision[]
language sql immutable parallel safe return array(select 2 ^ (-size / 2::float8) from generate_series(1, 24) size);

-- The logarithm of each bet's product after one more round. A round that is checked wholly hides nothing to bet on.
create or replace function tagrel._stake_on_round(
    log_stakes double precision[], pairs integer, checks integer, wrong integer
) returns double precision[] language sql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
    select array_agg(coalesce(so_far, 0) + case
        when checks = pairs then 0
        when size * pairs < checks then wrong * ln(1 - size * pairs / checks)
        else '-infinity' end order by size desc)
    from unnest(tagrel._bet_sizes(), log_stakes) bets (size, so_far)
$$;

-- The evidence against the claim that `too_many` wrong pairs or more are still hidden. The exponent is kept within
-- what a number can hold.
create or replace function tagrel._run_evidence(log_stakes double precision[], too_many bigint) returns double precision
language sql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
    select avg(exp(greatest(least(size * too_many + coalesce(so_far, 0), 100), -100)))
    from unnest(tagrel._bet_sizes(), log_stakes) bets (size, so_far)
$$;

-- A long good run could carry a bad round without breaking its claim. So every answer also feeds Page's cumulative sum
-- (Biometrika, 1954), which notices a change soon. It weighs the error rate of a healthy stream, 0.7 of what is
-- allowed, against six times its odds. It only ever withholds pairs, so it costs the proof no confidence.
create or replace function tagrel._suspicion_after(so_far double precision, is_right boolean, allowed double precision)
returns double precision language sql immutable parallel safe
return greatest(0, so_far + ln(case when is_right then 1 else 6 end / (1 + (6 - 1) * 0.7 * allowed)));
