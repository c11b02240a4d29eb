from icl_noise.cli.runs import main

if __name__ == "__main__":
    main()
