-- The statistical test behind an audit. It reads no table.
--
-- Pairs are drawn from a list at random, without replacement. The test tries to refute the claim that at least
-- `too_many` of the listed pairs are wrong. It keeps one number, the evidence against that claim, which starts at 1.
--
-- Before each draw, the claim implies that the chance of a wrong pair is at least some m. The test bets that it is m /
-- 2: a wrong pair halves the evidence, and a right one multiplies it by (1 - m / 2) / (1 - m). If the claim is true,
-- the evidence is not expected to grow (it is a supermartingale). By Ville's inequality it then ever reaches 20 with a
-- chance of 5% at most, however long the drawing goes on. So 20 refutes the claim at 95% confidence. See "Estimating
-- means of bounded random variables by betting", Waudby-Smith and Ramdas, 2024.

-- `refuted_at` is the number of answers after which the evidence reached 20, or null. `evidence` is its last value.
create or replace function tagrel._weigh_answers(
    answers boolean[], pairs integer, too_many integer, out refuted_at integer, out evidence double precision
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
        if evidence >= 20 then
            refuted_at := pairs - undrawn;
            return;
        end if;
    end loop;
end $$;

-- The highest precision of the whole list that the answers prove. A claim of more wrong pairs is always easier to
-- refute, so a bisection finds the smallest number of wrong pairs that is refuted.
create or replace function tagrel._proven_precision(answers boolean[], pairs integer) returns real
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    possible integer := 0;
    ruled_out integer := pairs + 1;
    middle integer;
begin
    while ruled_out > possible + 1 loop
        middle := (possible + ruled_out) / 2;
        if (tagrel._weigh_answers(answers, pairs, middle)).refuted_at is not null then
            ruled_out := middle;
        else
            possible := middle;
        end if;
    end loop;
    return 1 - possible / pairs::float8;
end $$;
