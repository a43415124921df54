"""Pages that reuse their elements, and conversions that must count exactly once."""

from tests.support.api import eventually

STAY = "<script>addEventListener('click', event => event.preventDefault())</script>"
LEADS_ON = '<p data-highdraw="NAME" data-highdraw-goal="conversion">usual</p>'
THANKS = '<p data-highdraw-converted="NAME">Thank you</p>'


def rewards_posted(shop):
    return len({body for path, body in shop.site.posted if path.endswith("/reward")})


def test_only_the_latest_watch_of_an_element_counts_until_it_is_stopped(shop, any_tab):
    shop.create(4)
    shop.through_site()
    any_tab.open(shop.publish("<button id=routes>A</button><button id=stopped>B</button>"))
    latest = any_tab.run(
        f"""const [one, two, three, four] = await highdraw.slate("{shop.name}", 4);
        const [stopFirst] = [one, two, three].map(choice => highdraw.watch(routes, choice));
        stopFirst();
        highdraw.watch(stopped, four)();
        return three.arm"""
    )
    any_tab.click("#stopped")
    any_tab.click("#routes")
    shop.expect(successes={latest: 1})
    assert rewards_posted(shop) == 1


def test_attributes_that_change_are_followed(shop, any_tab):
    other = f"{shop.name}.other"
    shop.create([shop.arm("old")])
    shop.create([shop.arm("new", url=None)], other)
    slot = '<a id=slot data-highdraw="NAME" href="/usual"><b>usual</b></a><p id=mark>'
    assert any_tab.open(shop.publish(STAY + slot)) == ["old"]
    any_tab.run(f"Object.assign(slot.dataset, {{highdraw: '{other}', highdrawGoal: 'order'}})")
    assert any_tab.settle() == ["new"]
    assert any_tab.run("return slot.pathname") == "/usual"
    any_tab.click("a")
    any_tab.run(f"mark.dataset.highdrawConverted = '{other}'")
    eventually(lambda: shop.counts("successes", other))
    shop.expect(successes=0)
    any_tab.run("delete slot.dataset.highdraw")
    assert any_tab.run("return slot.innerHTML + Object.keys(slot.dataset)") == (
        "<b>usual</b>highdrawGoal"
    )


def test_an_answer_for_an_attribute_that_has_since_changed_is_not_shown(shop, tab):
    shop.create([shop.arm("old", payload={"text": "old", "image": "/old.svg"})])
    shop.create([shop.arm("new")], f"{shop.name}.other")
    image = shop.site.hold("/old.svg")
    tab.page.goto(shop.publish('<p id=slot data-highdraw="NAME">'), wait_until="domcontentloaded")
    eventually(lambda: shop.site.hits["/old.svg"])
    tab.run("slot.dataset.highdraw += '.other'")
    assert tab.settle() == ["new"]
    image.set()
    tab.page.wait_for_load_state()
    assert tab.settle() == ["new"]


def test_a_conversion_is_kept_until_the_service_has_it(shop, any_tab):
    shop.create(1)
    shop.through_site()
    any_tab.open(shop.publish(LEADS_ON))
    shop.site.is_down = True
    any_tab.open(shop.publish(THANKS, "/thanks"))
    eventually(lambda: rewards_posted(shop) == 1)
    shop.site.is_down = False
    shop.expect(successes=0)
    any_tab.open(shop.publish("", "/later"))
    shop.expect(successes=1)
    any_tab.wait_for("!localStorage.length")


def test_a_conversion_that_is_refused_for_good_is_dropped(shop, tab):
    shop.create(1)
    shop.create(1, f"{shop.name}.other")  # keeps the origin listed
    tab.open(shop.publish(LEADS_ON))
    shop.api.delete(f"/experiments/{shop.name}")
    tab.open(shop.publish(THANKS, "/thanks"))
    eventually(lambda: "/reward" in tab.paths() and not tab.stored())


def test_reloading_a_thank_you_page_with_a_slot_converts_once(shop, any_tab):
    shop.create(1)
    shop.through_site()
    start, thanks = shop.publish(LEADS_ON), shop.publish(LEADS_ON + THANKS, "/thanks")
    any_tab.open(start)
    for _ in range(4):
        any_tab.open(thanks)
        any_tab.run(f"await highdraw.seen(await highdraw.select('{shop.name}', {{goal: 'order'}}))")
    assert (shop.total("successes"), rewards_posted(shop)) == (1, 1)
    any_tab.open(start)
    any_tab.open(thanks)
    shop.expect(successes=2)


def test_so_does_one_that_renders_its_thanks_after_its_slot_is_filled(shop, tab):
    shop.create(1)
    tab.open(shop.publish(LEADS_ON))
    tab.click("a")
    for _ in range(3):
        tab.open(shop.publish(LEADS_ON, "/thanks"))
        tab.run(f"document.body.lastChild.dataset.highdrawConverted = '{shop.name}'")
    shop.expect(successes=1)
    assert len(tab.rewarded()) == 1


def test_so_does_a_late_call_until_the_visitor_does_something_more(shop, tab):
    shop.create(1)
    tab.open(shop.publish(LEADS_ON))
    for _ in range(3):
        tab.open(shop.publish(LEADS_ON + "<button>Order again</button>", "/thanks"))
        tab.run(f"await highdraw.reward('{shop.name}')")
    assert shop.total("successes") == 1
    tab.click("button")
    tab.run(f"await highdraw.reward('{shop.name}')")
    assert shop.total("successes") == 2


def test_an_unseen_button_has_both_an_impression_and_a_conversion_or_neither(shop, tab):
    on_view = f"{shop.name}.view"
    shop.create(1)
    shop.create(1, on_view, exposure="view")
    unseen = "<p style='height: 3000px'></p>" + LEADS_ON + LEADS_ON.replace("NAME", on_view)
    tab.open(shop.publish(unseen))
    tab.open(shop.publish(THANKS.replace("NAME", on_view) + THANKS, "/thanks"))
    shop.expect(impressions=1, successes=1)
    assert len(tab.rewarded()) == 1
    assert shop.counts("impressions", on_view) == {}


def test_an_ad_that_was_seen_keeps_the_conversion_from_one_that_was_only_chosen(shop, tab):
    shop.create(1)
    tab.open(shop.publish(""))
    seen = tab.run(f"return highdraw.select('{shop.name}', {{goal: 'order'}})")["decision"]
    tab.open(shop.publish("<p style='height: 3000px'></p>" + LEADS_ON))
    assert tab.run(f"return highdraw.decision('{shop.name}')") == seen


def test_inputs_and_pictures_show_their_arm_or_are_not_counted(shop, any_tab):
    picture, unfit = f"{shop.name}.picture", f"{shop.name}.unfit"
    shop.create([shop.arm("Go", url=None)])
    shop.create([shop.arm("a", payload={"image": "/ad.svg"}, url=None)], picture)
    shop.create([shop.arm("a", url=None)], unfit)
    body = f"""<input id=send type=submit value=Send data-highdraw="NAME">
        <picture><source srcset="/wide.svg"><img id=ad src="/old.svg" data-highdraw="{picture}">
        </picture><input data-highdraw="{unfit}"><video data-highdraw="{unfit}"></video>"""
    any_tab.open(shop.publish(body))
    assert any_tab.run("return send.value") == "Go"
    any_tab.wait_for("ad.currentSrc.endsWith('/ad.svg')")
    any_tab.click("#send")
    shop.expect(successes=1)
    assert shop.counts("impressions", unfit) == {}


def test_twenty_experiments_make_one_select_and_one_call_for_their_views(shop, any_tab):
    names = [f"{shop.name}.{number}" for number in range(20)]
    for number, name in enumerate(names):
        shop.create(2, name, exposure="view", sticky=number < 5)
    shop.through_site()
    sticky = ["data-highdraw-sticky"] * 5 + [""] * 15
    slots = map('<span data-highdraw="{}" {}></span> '.format, names, sticky, strict=True)
    assert all(any_tab.open(shop.publish("".join(slots))))
    eventually(lambda: all(shop.counts("impressions", name) for name in names))
    assert [path for path, _ in shop.site.posted] == [
        "/slow/select/batch",
        "/slow/impression/batch",
    ]


def test_more_ads_than_a_batch_takes_are_split_and_a_wrong_name_spoils_no_other(shop, tab):
    names = [f"{shop.name}.{number}" for number in range(3)]
    for name in names:
        shop.create(20, name)
    slots = (f'<i data-highdraw="{name}"></i>' for name in ["typo", *names * 20])
    typo, *ads = tab.open(shop.publish("".join(slots)))
    assert (typo, all(ads)) == ("", True)
    assert tab.paths()[:2] == ["/select/batch", "/select/slate"]
